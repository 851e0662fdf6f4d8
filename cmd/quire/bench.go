package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"os/signal"
	"time"

	"github.com/quiremq/quire/internal/bench"
	"github.com/quiremq/quire/internal/config"
)

type benchVerbs struct {
	Produce  benchProduce  `cmd:"" help:"Write records, as fast as they are taken or at a rate."`
	Consume  benchConsume  `cmd:"" help:"Read all that a topic holds."`
	Share    benchShare    `cmd:"" help:"Read and acknowledge what a topic holds, as a share group."`
	Commit   benchCommit   `cmd:"" help:"Commit offsets from many groups."`
	Transact benchTransact `cmd:"" help:"Commit transactions from many producers."`
	Create   benchCreate   `cmd:"" help:"Create a topic, and write to each of its partitions."`
}

type benchFlags struct {
	Brokers []string `short:"b" default:"127.0.0.1:9092" placeholder:"HOST:PORT" help:"Any Kafka-compatible brokers (default: ${default})."`
	Topic   string   `default:"quire-bench" help:"The topic to use. It is kept afterwards."`
	JSON    bool     `help:"Print the result as JSON."`
	benchLogin
}

// newTopicFlags describe the topic, if it has to be created.
type newTopicFlags struct {
	benchFlags
	Partitions positiveCount    `short:"p" default:"16" placeholder:"N" help:"The partitions of a new topic (default: ${default})."`
	Replicas   positiveCount    `short:"r" placeholder:"N" help:"Its replication factor (default: the cluster's)."`
	Set        []config.Setting `sep:"none" placeholder:"KEY=VALUE" help:"One of its settings. Repeatable."`
}

func (f newTopicFlags) measure(t terminal, w bench.Workload) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	const clustersChoice = -1
	target := bench.Target{
		Brokers: f.Brokers, Topic: f.Topic, Partitions: int32(f.Partitions), ReplicationFactor: int16(min(cmp.Or(f.Replicas, clustersChoice), math.MaxInt16)),
	}
	var err error
	if target.Settings, err = config.WithoutUnits(f.Set); err != nil {
		return usageError{err}
	}
	if target.SASL, err = f.mechanism(t); err != nil {
		return err
	}
	if target.TLS, err = f.tlsConfig(); err != nil {
		return err
	}
	result, err := bench.Run(ctx, target, w, showProgress(t))
	if err != nil {
		return err
	}
	return showResult(t, result, jsonFlag{f.JSON})
}

type benchProduce struct {
	newTopicFlags
	Producers   int           `default:"1" help:"How many, each with connections of its own."`
	RecordSize  config.Size   `default:"1KiB" help:"The size of a record's value."`
	Payload     string        `default:"random" enum:"random,text" help:"What values hold: ${enum}."`
	Keys        uint16        `help:"Give each record one of this many keys, at random."`
	Compression string        `default:"none" enum:"none,gzip,snappy,lz4,zstd" help:"One of ${enum}."`
	Linger      time.Duration `default:"10ms" help:"How long a batch waits to fill."`
	Total       config.Size   `placeholder:"SIZE" help:"Stop after this many bytes."`
	Duration    time.Duration `help:"Stop after this long. Without --total it is 10s."`
	Rate        float64       `help:"Records a second, in all. Latency then counts from when a record was due."`
	OneAtATime  bool          `name:"one-at-a-time" help:"Send one record a request, each to the next partition."`
	EndToEnd    bool          `help:"Consume the records too, and time that."`
}

func (benchProduce) Help() string {
	return `Producers are idempotent and use acks=all. Ctrl-C ends a run early, with its result.

Examples:

  quire bench produce --total 4GiB
  quire bench produce --rate 10000 --linger 0 --end-to-end
  quire bench produce -b kafka:9092 --producers 64 --one-at-a-time --json`
}

func (c benchProduce) validate() error {
	switch {
	case c.Producers < 1 || c.RecordSize < 1:
		return errors.New("--producers and --record-size must be 1 or more")
	case c.RecordSize > largestRecord:
		return errLargeRecord
	case !(c.Rate >= 0) || c.Duration < 0:
		return errors.New("--rate and --duration cannot be negative")
	case c.EndToEnd && c.RecordSize < bench.StampBytes:
		return errors.New("--end-to-end needs a --record-size of 8 or more, to carry the time")
	}
	return nil
}

// largestRecord leaves room for a header in the client's largest batch.
const largestRecord = 960 << 10

var errLargeRecord = errors.New("--record-size can be at most 960KiB")

func (c benchProduce) Run(t terminal) error {
	if c.Total == 0 && c.Duration == 0 {
		c.Duration = 10 * time.Second
	}
	return c.measure(t, bench.Produce{
		Producers: c.Producers, RecordBytes: int(c.RecordSize), Text: c.Payload == "text", Keys: int(c.Keys), Codec: c.Compression, Linger: c.Linger,
		Records: int64((c.Total + c.RecordSize - 1) / c.RecordSize), Duration: c.Duration,
		Rate: c.Rate, OneAtATime: c.OneAtATime, EndToEnd: c.EndToEnd,
	})
}

type benchConsume struct {
	benchFlags
	Partition *int32 `short:"p" placeholder:"N" help:"Read only this partition."`
}

func (benchConsume) Help() string {
	return `Fill the topic first, with quire bench produce.

Examples:

  quire bench consume
  quire bench consume -b kafka:9092 --topic orders --partition 0 --json`
}

func (c benchConsume) Run(t terminal) error {
	return newTopicFlags{benchFlags: c.benchFlags}.measure(t, bench.Consume{Partition: c.Partition})
}

type benchShare struct {
	benchFlags
	Consumers int           `default:"4" help:"How many, each with connections of its own."`
	KeyShared bool          `help:"Use Quire's key_shared type."`
	Work      time.Duration `help:"How long each record takes its consumer."`
	Stuck     bool          `help:"Add a consumer that sits on the first record. It needs --duration."`
	Duration  time.Duration `help:"Stop after this long, if the topic lasts."`
}

func (benchShare) Help() string {
	return `Fill the topic first, with quire bench produce.

Examples:

  quire bench share --consumers 8
  quire bench share --key-shared --work 1ms --duration 30s`
}

func (c benchShare) validate() error {
	switch {
	case c.Consumers < 1 || c.Work < 0 || c.Duration < 0:
		return errors.New("--consumers must be 1 or more, and --work and --duration cannot be negative")
	case c.Stuck && c.Duration == 0:
		return errors.New("--stuck needs a --duration")
	}
	return nil
}

func (c benchShare) Run(t terminal) error {
	return newTopicFlags{benchFlags: c.benchFlags}.measure(t, bench.Share{
		Consumers: c.Consumers, KeyShared: c.KeyShared, Work: c.Work, Stuck: c.Stuck, Duration: c.Duration,
	})
}

type benchCommit struct {
	newTopicFlags
	Groups   int           `default:"100" help:"How many, each with connections of its own."`
	Duration time.Duration `default:"10s" help:"Stop after this long."`
}

func (benchCommit) Help() string {
	return `Examples:

  quire bench commit
  quire bench commit --groups 1000 --duration 1m`
}

func (c benchCommit) validate() error {
	if c.Groups < 1 || c.Duration <= 0 {
		return errors.New("--groups and --duration must be above 0")
	}
	return nil
}

func (c benchCommit) Run(t terminal) error {
	return c.measure(t, bench.Commit{Groups: c.Groups, Duration: c.Duration})
}

type benchTransact struct {
	newTopicFlags
	Producers  int           `default:"16" help:"How many, each with connections of its own."`
	Records    int           `default:"1" help:"The records in a transaction, each for the next partition."`
	RecordSize config.Size   `default:"1KiB" help:"The size of a record's value."`
	Duration   time.Duration `default:"10s" help:"Stop after this long."`
}

func (benchTransact) Help() string {
	return `Examples:

  quire bench transact
  quire bench transact --producers 64 --records 10`
}

func (c benchTransact) validate() error {
	switch {
	case c.Producers < 1 || c.Records < 1 || c.Duration <= 0:
		return errors.New("--producers, --records and --duration must be above 0")
	case c.RecordSize > largestRecord:
		return errLargeRecord
	}
	return nil
}

func (c benchTransact) Run(t terminal) error {
	return c.measure(t, bench.Transact{Producers: c.Producers, Records: c.Records, RecordBytes: int(c.RecordSize), Duration: c.Duration})
}

type benchCreate struct{ newTopicFlags }

func (benchCreate) Help() string {
	return `Example:

  quire bench create --topic wide --partitions 10000`
}

func (c benchCreate) Run(t terminal) error { return c.measure(t, bench.Create{}) }
