# docs/kubernetes.md explains the choices, and how to scale and upgrade.

# Build the repository's Dockerfile, and push it to where your cluster can pull it.
image:
  repository: quire
  tag: local
  pullPolicy: IfNotPresent
  pullSecrets: []

# combined: one StatefulSet, `node`. split: `broker`, `bookie` and `meta`. It cannot change later.
layout: combined

# Each of the four groups also takes nodeSelector, tolerations, affinity, topologySpreadConstraints,
# priorityClassName, podLabels, podAnnotations, antiAffinity, extraArgs, extraEnv, extraVolumes and
# extraVolumeMounts, in place of those under `pods`. The memory limit becomes --memory.
node:
  replicas: 3
  # The first so many have the meta role too. All are brokers and bookies.
  voters: 3
  resources:
    requests: { cpu: "1", memory: 2Gi }
    limits: { memory: 2Gi }
  storage: { size: 100Gi, className: "" }

broker:
  # A StatefulSet has no volumes either. It gives each broker a lasting name and id.
  kind: Deployment
  replicas: 2
  resources:
    requests: { cpu: "1", memory: 2Gi }
    limits: { memory: 2Gi }

bookie:
  replicas: 3
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 1Gi }
  storage: { size: 100Gi, className: "" }

meta:
  replicas: 3
  resources:
    requests: { cpu: 100m, memory: 512Mi }
    limits: { memory: 512Mi }
  storage: { size: 4Gi, className: "" }

# The ids of the nodes that `quire node decommission` has removed. Fewer replicas are refused without them.
decommissioned: []

# `quire metadata restore`, after most meta nodes have lost their volumes. Follow the steps in docs/kubernetes.md.
restore:
  # The meta pod that restores when it is next created. While one is named, the meta pods do not roll.
  pod: ""
  # The generation to begin: 1 for a cluster's first restore. Once it has begun, nothing more is restored.
  generation: 1
  # Goes ahead although a broker or bookie was not heard, or the source is a backup.
  acceptIncomplete: false
  # The path in the pod of a backup, or of a raft directory. Without one, the newest replica is taken.
  from: ""

pods:
  # required: no two pods of a group share a machine. preferred: only if there is no other.
  antiAffinity: required
  nodeSelector: {}
  tolerations: []
  # These two replace the chart's own: the anti-affinity above, and an even spread over zones.
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  terminationGracePeriodSeconds: 60
  readinessPeriodSeconds: 5
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }

# Where --rack comes from. label: the pod's own label, if it has it. machine: the name of the Kubernetes node. Or none.
rack:
  from: label
  label: topology.kubernetes.io/zone

# Broker settings by their Kafka names, such as num.partitions: 8.
settings: {}

log:
  level: info
  format: json

# The secret of the cluster port, under the key `secret`. Without one, the chart makes it once.
clusterSecret:
  existingSecret: ""

auth:
  enabled: true
  superuser: admin
  # Its first password, under the key `password`. Without one, the chart makes it once.
  existingSecret: ""

tls:
  # A Secret with tls.crt and tls.key. Naming one turns TLS on for the Kafka and HTTP ports.
  existingSecret: ""
  # The key in it of the authority's certificate, or "" if the authority is a public one.
  caKey: ca.crt
  # false leaves the listener for clients inside Kubernetes without TLS.
  inside: true
  # optional or required has clients known by certificates from that authority.
  clientAuth: ""

objectStore:
  # s3://BUCKET/PREFIX
  url: ""
  # A Secret whose keys become variables of the brokers: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  existingSecret: ""

# A second listener, with an address for each broker that clients outside Kubernetes can reach.
outside:
  # none, HostPort, NodePort or LoadBalancer. The last two need brokers in a StatefulSet.
  type: none
  # What clients are told. HostPort: $(HOST_IP) unless set, and $(MACHINE) is the Kubernetes node's name.
  # NodePort and LoadBalancer: a name or address, in which {index} is the pod's ordinal.
  host: ""
  # With NodePort, that of the first broker, from 30000 on; the others count up.
  port: 9093
  # For each broker's Service. {index} works in their values too.
  annotations: {}
  loadBalancerSourceRanges: []

# More names by which browsers may open the console while auth is off, such as that of an Ingress. No ports or wildcards.
httpHosts: []

service:
  annotations: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}

disruptionBudgets: true

# For the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}
  # With auth: a Secret with the username and password of a user who may describe the cluster.
  existingSecret: ""

# The address that a pod's ports are bound to. For IPv6, "::".
listenHost: 0.0.0.0
clusterDomain: cluster.local
fullnameOverride: ""
