// The replies of the admin API and the registry, as far as the console reads them.
// In the API's JSON a field is absent if it has its zero value, and a 64-bit number is a string.

/** @typedef {string} Int64 */
/** @typedef {{principal: string, namespace: string, role: string, auth?: boolean, seesCluster?: boolean, node?: number, version?: string}} Self */

/**
 * @typedef {{id?: number, state: string, roles?: string[], address: string, rack?: string, draining?: boolean, decommissioning?: boolean,
 *   owned?: number, ledgers?: number, disk?: string, freeBytes?: Int64, safeToStop?: boolean, whyNotSafe?: string[]}} ClusterNode
 * @typedef {{topic: string, coordinator?: boolean, partitions?: number[], reason: string, namespace?: string}} Problem
 * @typedef {{count?: number, list?: Problem[], omitted?: number}} Problems
 * @typedef {{remoteBytes?: Int64, objects?: number, lagBytes?: Int64, warnings?: string[]}} Tiers
 * @typedef {{atMs?: Int64, incomplete?: boolean, keepingLeftovers?: boolean}} Restore
 * @typedef {{cluster: string, leader?: number, voters?: number, votersUp?: number, healthy?: boolean, partitions?: number, shards?: number,
 *   nodes?: ClusterNode[], offline?: Problems, underReplicated?: Problems, singleCopy?: Problems, tiers?: Tiers, restore?: Restore}} Status
 * @typedef {"producedBytes" | "producedRecords" | "fetchedBytes" | "requests" | "repairedBytes"} Counter
 * @typedef {{node?: number, startedMs?: Int64, uptimeMs?: Int64, connections?: number} & {[name in Counter]?: Int64}} NodeTraffic
 */

/**
 * @typedef {{name: string, value?: string, source: string, help?: string}} Setting
 * @typedef {{partition?: number, owner?: number, epoch?: number, start?: Int64, end?: Int64, bytes?: Int64, ledgers?: number, failure?: string}} Partition
 * @typedef {{name: string, id: string, partitionCount?: number, replicas?: number, cleanupPolicy?: string, tiered?: boolean, bytes?: Int64,
 *   bytesIncomplete?: boolean, shared?: boolean, sharedFrom?: string, partitions?: Partition[], settings?: Setting[], alteration?: {losses?: string[]}}} Topic
 * @typedef {{node?: number, bookie?: string, state: string}} Copy
 * @typedef {{firstEntry?: Int64, firstOffset?: Int64, copies?: Copy[]}} Fragment
 * @typedef {{id: Int64, state: string, start?: Int64, end?: Int64, bytes?: Int64, createdMs?: Int64, closedMs?: Int64, ensembleSize?: number,
 *   writeQuorum?: number, ackQuorum?: number, tier: string, object?: string, fragments?: Fragment[], health: string, reason?: string}} Ledger
 * @typedef {{partition?: number, owner?: number, ledgers?: Ledger[], omitted?: number, older?: Int64, offline?: string, underReplicated?: string}} Chain
 * @typedef {{node?: number, rack?: string, down?: boolean}} Bookie
 * @typedef {{chains?: Chain[], nextPartition?: number, bookies?: Bookie[]}} LedgerList
 */

/**
 * @typedef {{earliest: true} | {latest: true} | {offset: Int64} | {timeMs: Int64}} Position
 * @typedef {{text?: string, binary?: string, json?: string, size?: number, cut?: boolean, schemaId?: number, schemaType?: string, failure?: string}} Payload
 * @typedef {{partition?: number, offset?: Int64, timeMs?: Int64, key?: Payload, value?: Payload, headers?: {name?: string, value?: Payload}[],
 *   headersLeftOut?: number}} KafkaRecord
 * @typedef {{partition?: number, next?: Int64, start?: Int64, end?: Int64, failure?: string}} ReadPosition
 * @typedef {{records?: KafkaRecord[], partitions?: ReadPosition[], partitionCount?: number}} RecordPage
 */

/**
 * @typedef {{records?: Int64, bytes?: Int64, ageMs?: Int64, evicted?: Int64, failure?: string}} Backlog
 * @typedef {{memberId: string, clientId?: string, host?: string}} Consumer
 * @typedef {{partition?: number, cursor?: Int64, end?: Int64, backlog?: Backlog, active?: string[], standBy?: string[]}} Cursor
 * @typedef {{name: string, topic?: string, type: string, state: string, consumers?: Consumer[], backlog?: Backlog, partitions?: Cursor[]}} Subscription
 */

/**
 * @typedef {{name: string, produceBytesPerSecond?: Int64, fetchBytesPerSecond?: Int64}} Tenant
 * @typedef {{topicDefaults?: Record<string, string>, maxPartitions?: number, maxStoredBytes?: Int64, maxConnections?: number}} Policy
 * @typedef {{namespace?: string, topic?: string, with: string, alias: string, writable?: boolean}} Share
 * @typedef {{name: string, policy?: Policy, topics?: number, partitions?: number, users?: number, acls?: number,
 *   sharedOut?: Share[], sharedIn?: Share[], storedBytes?: Int64, storedBytesIncomplete?: boolean}} Namespace
 * @typedef {{name: string, role?: string, mechanisms?: string[], login: string}} User
 * @typedef {{subject: string, version: number, id: number, schemaType: string, schema: string,
 *   references?: {name: string, subject: string, version: number}[]}} Schema
 */

/**
 * @typedef {{
 *   WhoAmI: Self, Status: Status, GetTraffic: {nodes?: NodeTraffic[]},
 *   ListTopics: {topics?: Topic[], total?: number, next?: string}, DescribeTopic: Topic, CreateTopic: Topic, AlterTopic: Topic, DeleteTopic: object,
 *   ListLedgers: LedgerList, ReadRecords: RecordPage,
 *   WriteRecords: {written: {partition?: number, offset?: Int64, failure?: string, unconfirmed?: boolean}[]},
 *   ListSubscriptions: {subscriptions?: Subscription[]}, DescribeSubscription: {subscriptions?: Subscription[]},
 *   CreateSubscription: object, SeekSubscription: {moves?: object[], losses?: string[]}, DeleteSubscription: object,
 *   ListTenants: {tenants?: Tenant[]}, CreateTenant: Tenant,
 *   ListNamespaces: {namespaces?: Namespace[]}, DescribeNamespace: Namespace, CreateNamespace: Namespace, ListUsers: {users?: User[]},
 * }} Replies
 */

export {};
