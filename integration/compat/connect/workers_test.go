package connect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quiremq/quire/integration/compat/internal/apps"
	"github.com/quiremq/quire/integration/compat/internal/install"
	"github.com/quiremq/quire/integration/internal/harness"
)

// The lines after the blank one only save time.
const properties = `
bootstrap.servers=%[1]s
group.id=%[2]s
listeners=http://%[3]s
exactly.once.source.support=%[4]s
plugin.path=%[5]s
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
consumer.isolation.level=read_committed
config.storage.topic=%[2]s-configs
offset.storage.topic=%[2]s-offsets
status.storage.topic=%[2]s-status
config.storage.replication.factor=-1
offset.storage.replication.factor=-1
status.storage.replication.factor=-1

plugin.discovery=service_load
offset.flush.interval.ms=500
scheduled.rebalance.max.delay.ms=0
session.timeout.ms=6000
heartbeat.interval.ms=1000
consumer.session.timeout.ms=6000
consumer.heartbeat.interval.ms=1000
`

// workers are a Connect cluster.
type workers struct {
	t    *testing.T
	jvms []*apps.JVM
	// rest is the first worker's address. It forwards what is the leader's business.
	rest string
}

func startWorkers(t *testing.T, count int, bootstrap, name, exactlyOnce string) *workers {
	classpath := install.Maven(t, "connect", "org.apache.kafka:connect-runtime:4.4.0", apps.Logger)
	// The file connectors are a plug-in, which brings the libraries of its own release.
	jars, plugins := install.Maven(t, "connect-file", "org.apache.kafka:connect-file:4.3.1"), t.TempDir()
	apps.Check(t, os.CopyFS(filepath.Join(plugins, "file"), os.DirFS(filepath.Dir(jars[0]))))
	w := &workers{t: t}
	for i := range count {
		addr := harness.ReserveAddr(t)
		if i == 0 {
			w.rest = addr
		}
		w.jvms = append(w.jvms, apps.StartJVM(t, classpath, "org.apache.kafka.connect.cli.ConnectDistributed",
			fmt.Sprintf(properties, bootstrap, name, addr, exactlyOnce, plugins)))
	}
	return w
}

// request returns the body of a successful reply.
func (w *workers) request(method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+w.rest+path, bytes.NewReader(body))
	apps.Check(w.t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: harness.ProgramPatience}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return reply, err
}

// call repeats a request while the workers start or rebalance.
func (w *workers) call(method, path string, body []byte) (reply []byte) {
	w.t.Helper()
	var err error
	defer func() {
		if err != nil {
			w.t.Log(err)
		}
	}()
	apps.Await(w.t, w.jvms, method+" "+path, func() bool {
		reply, err = w.request(method, path, body)
		return err == nil
	})
	return reply
}

func (w *workers) create(connector string, config map[string]string) {
	w.t.Helper()
	body, err := json.Marshal(config)
	apps.Check(w.t, err)
	w.call(http.MethodPut, "/connectors/"+connector+"/config", body)
}

// offsets returns the sum of one field over the offsets that a connector has committed.
func (w *workers) offsets(connector, field string) (sum int64) {
	w.t.Helper()
	var reply struct {
		Offsets []struct{ Offset map[string]int64 }
	}
	apps.Check(w.t, json.Unmarshal(w.call(http.MethodGet, "/connectors/"+connector+"/offsets", nil), &reply))
	for _, partition := range reply.Offsets {
		sum += partition.Offset[field]
	}
	return sum
}

// running reports whether a connector and its task are running.
func (w *workers) running(connector string) bool {
	w.t.Helper()
	type status struct{ State string }
	var reply struct {
		Connector status
		Tasks     []status
	}
	apps.Check(w.t, json.Unmarshal(w.call(http.MethodGet, "/connectors/"+connector+"/status", nil), &reply))
	return reply.Connector.State == "RUNNING" && slices.Equal(reply.Tasks, []status{{"RUNNING"}})
}
