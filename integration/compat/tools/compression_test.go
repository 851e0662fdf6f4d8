package tools

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

// The small limit on a fetch makes the consumer go on in its fetch session.
func TestConsoleConsumerReadsEveryCodecAsTheBrokerWritesIt(t *testing.T) {
	s, prefix := start(t, 1), target.Name("compat")
	var records []*kgo.Record
	var values []string
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		_, err := s.admin.CreateTopic(s.Context(), 1, 1, map[string]*string{"compression.type": &codec}, prefix+codec)
		must(s, err)
		for i := range 3000 { // several blocks of each codec
			values = append(values, fmt.Sprint(codec, i, strings.Repeat(".", 100)))
			records = append(records, &kgo.Record{Topic: prefix + codec, Value: []byte(values[len(values)-1])})
		}
	}
	client := s.cluster.Client(s, kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(s, client.ProduceSync(s.Context(), records...).FirstErr())

	read := strings.Fields(s.run("console-consumer", "--include", prefix+".*", "--from-beginning",
		"--max-messages", fmt.Sprint(len(values)), "--command-property", "fetch.max.bytes=1"))
	slices.Sort(read)
	slices.Sort(values)
	if !slices.Equal(read, values) {
		s.Errorf("the %d values read are not the %d written", len(read), len(values))
	}
}
