package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/config"
)

// sources are the three ways to give options. Words are separated by spaces.
type sources struct{ flags, variables, file string }

func (s sources) parse(t *testing.T) (config.Config, error) {
	t.Helper()
	var cli struct {
		Serve config.Config `cmd:""`
	}
	environ := strings.Fields(s.variables)
	if s.file != "" {
		path := filepath.Join(t.TempDir(), "quire.yaml")
		if err := os.WriteFile(path, []byte(s.file), 0o600); err != nil {
			t.Fatal(err)
		}
		environ = append(environ, "QUIRE_CONFIG="+path)
	}
	parsed, err := kong.Must(&cli).Parse(strings.Fields("serve " + s.flags))
	if failure, failed := errors.AsType[*kong.ParseError](err); failed {
		return config.Config{}, config.Explain(failure.Context, err)
	}
	err = cli.Serve.Complete(parsed, environ)
	cli.Serve.File = ""
	return cli.Serve, err
}

func (s sources) mustParse(t *testing.T) config.Config {
	t.Helper()
	cfg, err := s.parse(t)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func expect(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestDefaultsAreOnLoopback(t *testing.T) {
	cfg := sources{}.mustParse(t)
	endpoints, err := cfg.Endpoints()
	expect(t, "[{PLAINTEXT 127.0.0.1:9092 127.0.0.1:9092}] <nil>", endpoints, err)
	expect(t, "./quire-data 127.0.0.1:8081 <nil> text info", cfg.DataDir, cfg.HTTPListen, cfg.NodeID, cfg.LogFormat, cfg.LogLevel)
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	cfg := sources{
		flags:     "--rack flag --kafka-listen A://127.0.0.1:1 --set num.partitions=1",
		variables: "QUIRE_RACK=variable QUIRE_DATA_DIR=variable QUIRE_KAFKA_LISTEN=B://127.0.0.1:2 QUIRE_MEMORY= QUIRE_SET=num.partitions=2,group.max.size=2",
		file:      "rack: file\ndata-dir: file\nmemory: 1GiB\nnode-id: 0\nset:\n  num.partitions: 3\n  group.max.size: 3\n  max.connections: 3\n",
	}.mustParse(t)
	expect(t, "flag variable 1.0 GiB 0 [A://127.0.0.1:1]", cfg.Rack, cfg.DataDir, cfg.Memory, *cfg.NodeID, cfg.KafkaListen)
	broker, err := cfg.Settings()
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "1 2 3", broker.Values().NumPartitions, broker.Values().GroupMaxSize, broker.Values().MaxConnections)
}

const sampleFile = `# A node.
rack: no
max-disk-bytes: 1.5 GB
kafka-listen:
  - in://127.0.0.1:1
  - OUT://[::1]:2
set:
  log.cleanup.policy: compact,delete
  num.partitions: 8
`

func TestEverySpellingGivesTheSameOptions(t *testing.T) {
	want := sources{flags: "--rack no --max-disk-bytes 1500000000 --kafka-listen IN://127.0.0.1:1 --kafka-listen OUT://[::1]:2 " +
		"--set log.cleanup.policy=compact,delete --set num.partitions=8"}.mustParse(t)
	utf16 := "\xff\xfe" + strings.Join(strings.Split(sampleFile, ""), "\x00") + "\x00"
	for name, s := range map[string]sources{
		"file":         {file: sampleFile},
		"BOM and CRLF": {file: "\ufeff" + strings.ReplaceAll(sampleFile, "\n", "\r\n")},
		"UTF-16":       {file: utf16},
		"markers":      {file: "---\n" + sampleFile + "memory:\n---\n"},
		"list value":   {file: strings.Replace(sampleFile, "compact,delete", "[compact, delete]", 1)},
		"JSON": {file: `{"rack": "no", "max-disk-bytes": 1500000000, "kafka-listen": "in://127.0.0.1:1, OUT://[::1]:2",
 "set": ["log.cleanup.policy=compact,delete", "num.partitions=8"]}`},
		"variables": {variables: "QUIRE_RACK=no QUIRE_MAX_DISK_BYTES=1500mb QUIRE_KAFKA_LISTEN=in://127.0.0.1:1,out://[::1]:2 " +
			"QUIRE_SET=log.cleanup.policy=compact,delete,num.partitions=8 QUIRE_PORT=1 QUIRE_SERVICE_HOST=x QUIRE_SEED=1", file: "# Nothing.\n"},
	} {
		if got, err := s.parse(t); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, want %+v", name, got, err, want)
		}
	}
}

func TestNumbersMayBeQuotedAndHaveUnits(t *testing.T) {
	const file = `node-id: "7"
bootstrap-expect: '1'
memory: "1073741824"
http-plaintext: "true"
set:
  num.partitions: "8"
  quire.repair.grace.ms: 1h30m
  offsets.retention.minutes: "2d"
  quire.repair.bytes.per.second: 10 MiB
  fetch.max.bytes: beaten, and so never read
`
	littleEndian, bigEndian := "\xff\xfe"+strings.Join(strings.Split(file, ""), "\x00")+"\x00", "\xfe\xff\x00"+strings.Join(strings.Split(file, ""), "\x00")
	for _, text := range []string{file, littleEndian, bigEndian} {
		cfg := sources{file: text, flags: "--set fetch.max.bytes=2MB", variables: "QUIRE_SET=quire.node.timeout.ms=9s"}.mustParse(t)
		broker, err := cfg.Settings()
		if err != nil {
			t.Fatal(err)
		}
		v := broker.Values()
		expect(t, "7 1 1.0 GiB true", *cfg.NodeID, cfg.BootstrapExpect, cfg.Memory, cfg.HTTPPlaintext)
		expect(t, "8 1h30m0s 48h0m0s 10485760 2000000 9s", v.NumPartitions, v.RepairGrace, v.OffsetsRetention, v.RepairBytesPerSecond, v.FetchMaxBytes, v.NodeTimeout)
	}
}

func TestAdvertisedAddressesPairWithListeners(t *testing.T) {
	for flags, want := range map[string]string{
		"--kafka-listen A://:1 --kafka-advertise a:2":                        "[{A :1 a:2}]",
		"--kafka-listen A://a:1,b:2 --kafka-advertise c:3":                   "[{A a:1 a:1} {PLAINTEXT b:2 c:3}]",
		"--kafka-listen A://a:1,B://[::]:0 --kafka-advertise b://[::1]:9092": "[{A a:1 a:1} {B [::]:0 [::1]:9092}]",
	} {
		cfg := sources{flags: flags}.mustParse(t)
		endpoints, _ := cfg.Endpoints()
		expect(t, want, endpoints)
	}
}

func TestMistakesGetOneLineWithTheCure(t *testing.T) {
	for s, want := range map[sources]string{
		{flags: "--data-dri x"}:                                             `did you mean "--data-dir"?`,
		{flags: "--kafka-listeners x"}:                                      "the nearest is --kafka-listen",
		{flags: "--memory"}:                                                 "see --help",
		{flags: "--memory 512"}:                                             "give 64 MiB or more, with the unit",
		{flags: "--memory 1,5GB"}:                                           `"1,5GB" is not a size`,
		{flags: "--memory 1.500MB"}:                                         `"1.500MB" is not a size`,
		{flags: "--memory=-1GB"}:                                            "is not a size",
		{flags: "--memory 9EiB"}:                                            "is not a size",
		{flags: "--max-disk-bytes 100"}:                                     "with the unit",
		{flags: "--node-id=-1"}:                                             "from 0 to 2147483647",
		{flags: "--data-dir="}:                                              "name a directory",
		{flags: "--log-level loud"}:                                         "use debug, info, warn or error",
		{flags: "--log-format xml"}:                                         "use text or json",
		{flags: "--set num.partitions"}:                                     "write KEY=VALUE",
		{flags: "--set num.partitons=1"}:                                    "num.partitions",
		{flags: "--kafka-listen 9092"}:                                      "write HOST:PORT",
		{flags: "--http-listen a:65536"}:                                    "write HOST:PORT",
		{flags: "--kafka-listen SSL://a:1"}:                                 "give --tls-cert-file",
		{flags: "--kafka-listen a:1,a:2"}:                                   "give each its own name",
		{flags: "--kafka-listen 0.0.0.0:9092"}:                              "give --kafka-advertise PLAINTEXT://HOST:9092",
		{flags: "--kafka-listen :9092"}:                                     "wildcard",
		{flags: "--kafka-advertise [::]:9092"}:                              "wildcard",
		{flags: "--kafka-advertise B://b:1"}:                                "name one of PLAINTEXT",
		{flags: "--kafka-advertise a:1,b:1"}:                                "given twice",
		{flags: "--config absent.yaml"}:                                     "check --config",
		{variables: "QUIRE_DATADIR=x"}:                                      "did you mean QUIRE_DATA_DIR?",
		{variables: "QUIRE_MEMORY=lots"}:                                    `QUIRE_MEMORY: "lots" is not a size`,
		{file: "rack: a\ndata_dir: x"}:                                      `quire.yaml:2: unknown key "data_dir": did you mean "data-dir"?`,
		{file: "num.partitions: 3"}:                                         `under "set:"`,
		{file: "\nmemory: lots"}:                                            `quire.yaml:2: memory: "lots" is not a size`,
		{file: "rack: a\nrack: b"}:                                          "already given on line 1",
		{file: "rack: [a, b]"}:                                              "takes one value",
		{file: "data-dir: “/data”"}:                                         "quire.yaml:1: data-dir has typographic quotes",
		{file: "set:\n  num.partitions: 1\n  log.retension.ms: 1"}:          `quire.yaml:3: unknown broker setting "log.retension.ms": the nearest is log.retention.ms`,
		{file: "set:\n- num.partitions=1\n- log.retention.ms=3 fortnights"}: `quire.yaml:3: log.retention.ms: "3 fortnights" is not a duration`,
		{file: "set:\n  log.retention.hours: 90m"}:                          "not a whole number",
		{variables: "QUIRE_SET=num.partitions=0"}:                           "QUIRE_SET: num.partitions cannot be",
		{flags: "--set log.segment.bytes=1,5GB"}:                            "is not a size",
		{file: "rack=a"}:                                                    "write one option a line",
		{file: "set:\n\tnum.partitions: 3"}:                                 "indented with spaces",
		{file: "set:\n  num:\n    partitions: 3"}:                           "has keys under it",
		{file: "```yaml\nrack: a\n```"}:                                     "remove the lines with ```",
		{file: "rack:\u00a0a\nmemory: 1GB"}:                                 "no-break spaces",
		{file: "kafka-listen: []"}:                                          "give HOST:PORT",
		{file: "rack: a\n---\nrack: b"}:                                     "second YAML document",
		{file: "#" + strings.Repeat(" ", 1<<20+10)}:                         "larger than 1.0 MiB",
	} {
		if _, err := s.parse(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80v: got %v, want one line with %q", s, err, want)
		}
	}
}
