package records

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func (tp *topic) kcat(input string, args ...string) string {
	tp.t.Helper()
	cmd := exec.CommandContext(tp.patiently(), harness.Kcat(tp.t), append([]string{"-b", tp.addr}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		tp.t.Fatalf("kcat %v: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func (tp *topic) kcatProduce(input string, args ...string) {
	tp.t.Helper()
	tp.kcat(input, append([]string{"-P", "-t", tp.name}, args...)...)
}

// kcatConsume returns at the end of the topic.
func (tp *topic) kcatConsume(args ...string) string {
	tp.t.Helper()
	return tp.kcat("", append([]string{"-C", "-e", "-t", tp.name}, args...)...)
}

func TestKcatCreatesATopicAndGetsBackKeysHeadersAndNullsAfterARestart(t *testing.T) {
	tp := &topic{broker: start(t), name: "made-by-kcat"}
	tp.kcatProduce("a:one\nb:\n:three\n", "-K:", "-Z", "-H", "trace=7")
	tp.restart()
	want(t, "the output", tp.kcatConsume("-Z", "-f", `%o %k %s %h\n`), "0 a one trace=7\n1 b NULL trace=7\n2 NULL three trace=7\n")
}

func TestKcatCompressesWithEveryCodec(t *testing.T) {
	tp := start(t).createTopic(1)
	line := strings.Repeat("compressible ", 100) + "\n"
	for i, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		tp.kcatProduce(line, "-z", codec)
		want(t, "the stored codec for "+codec, tp.stored(int64(i))[0].Attributes&codecMask, int16(i+1))
	}
	want(t, "what kcat reads", tp.kcatConsume(), strings.Repeat(line, 4))
	for _, r := range tp.consume(4) {
		want(t, "what franz-go reads", string(r.Value)+"\n", line)
	}
}

func TestKcatProducesIdempotentlyOrWithoutAcks(t *testing.T) {
	tp := start(t).createTopic(1)
	var lines strings.Builder
	for i := range 2000 {
		fmt.Fprintln(&lines, i)
	}
	tp.kcatProduce(lines.String(), "-X", "enable.idempotence=true", "-X", "batch.num.messages=50")
	want(t, "it has a producer id", tp.stored(0)[0].ProducerID >= 0, true)
	tp.kcatProduce("last\n", "-X", "acks=0")
	harness.Eventually(t, "the unacknowledged record", func() bool { return tp.listOffset(latest).Offset == 2001 })
	want(t, "the output is the input", tp.kcatConsume() == lines.String()+"last\n", true)
}

func TestKcatSeeksByOffsetAndTime(t *testing.T) {
	tp := start(t).createTopic(2) // one stays empty, and kcat must see its end too
	tp.appendAt(0, timed([]int64{0, 10, 20, 30}, codecs["xerial"]))
	for _, from := range []string{"-2", fmt.Sprint("s@", base+15)} {
		want(t, "from "+from, tp.kcatConsume("-o", from, "-f", `%o `), "2 3 ")
	}
	want(t, "the query", tp.kcat("", "-Q", "-t", fmt.Sprintf("%s:0:%d", tp.name, base+25)), tp.name+" [0] offset 3\n")
}
