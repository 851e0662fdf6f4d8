// Package diagnose gathers what a node can tell of itself to someone who looks
// for a fault: its build, options, metrics, recent log and profiles.
//
// None of it holds a record, a password, a key or a token. It does name topics,
// groups, users and addresses, of every tenant, so it is for superusers.
package diagnose

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"runtime/pprof"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"go.uber.org/zap/zapcore"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/version"
)

// Sources are where a node's diagnosis comes from.
type Sources struct {
	Options *config.Config
	Metrics prometheus.Gatherer
	Log     *RecentLog
}

// Files returns a diagnosis by file name. A part that fails has its error in NAME.error, and the rest is still of use.
func (s Sources) Files() map[string][]byte {
	files := make(map[string][]byte)
	for name, write := range map[string]func(io.Writer) error{
		"version.json":   func(to io.Writer) error { return writeJSON(to, version.Get()) },
		"options.json":   s.writeOptions,
		"metrics.txt":    s.writeMetrics,
		"log.jsonl":      s.writeLog,
		"goroutines.txt": func(to io.Writer) error { return pprof.Lookup("goroutine").WriteTo(to, 1) },
		"heap.pprof":     pprof.WriteHeapProfile,
	} {
		var content bytes.Buffer
		if err := write(&content); err != nil {
			files[name+".error"] = fmt.Appendln(nil, err)
		}
		files[name] = content.Bytes()
	}
	return files
}

func writeJSON[T any](to io.Writer, value T) error {
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (s Sources) writeOptions(to io.Writer) error {
	return writeJSON(to, struct {
		config.Config
		LogLevel zapcore.Level // By its name.
	}{s.Options.WithoutSecrets(), zapcore.Level(s.Options.LogLevel)})
}

func (s Sources) writeLog(to io.Writer) error {
	_, err := io.WriteString(to, s.Options.HideSecretsIn(s.Log.text()))
	return err
}

func (s Sources) writeMetrics(to io.Writer) error {
	families, gatherErr := s.Metrics.Gather()
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(to, family); err != nil {
			return err
		}
	}
	return gatherErr
}
