//go:build linux

package kubernetes

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/quiremq/quire/integration/internal/harness"
)

// acceptedValues use every template, and most of their branches.
var acceptedValues = map[string]struct {
	values string
	// renders are texts that must be in the result.
	renders []string
}{
	"plain": {`{}`, []string{"name: quire-superuser", "bootstrap-expect: 3", "--memory="}},
	"single": {
		`{node: {replicas: 1, resources: {limits: null}}, auth: {enabled: false}, httpHosts: [quire.example.com], rack: {from: none}, disruptionBudgets: false}`,
		[]string{"bootstrap-expect: 1", "--http-hosts=quire.single.svc.cluster.local,quire.example.com"},
	},
	"balancers": {
		`{node: {replicas: 6, voters: 5, storage: {className: fast}, antiAffinity: preferred}, rack: {from: machine},
		  outside: {type: LoadBalancer, host: "kafka-{index}.example.com", annotations: {dns: "kafka-{index}"}, loadBalancerSourceRanges: [192.0.2.0/24]},
		  tls: {existingSecret: tls, clientAuth: required}, auth: {existingSecret: admin}, clusterSecret: {existingSecret: cluster},
		  podMonitor: {enabled: true, existingSecret: scraper}, restore: {pod: quire-4, generation: 2, from: /data/backup, acceptIncomplete: true}}`,
		[]string{"OUTSIDE://[kafka-5.example.com]:9093", `{"dns":"kafka-5"}`, "scheme: https", "--on-node=104", "--generation=2", "--from=/data/backup", "OnDelete"},
	},
	"nodeports": {
		`{layout: split, broker: {kind: StatefulSet}, outside: {type: NodePort, host: kafka.example.com, port: 31090}, tls: {existingSecret: tls},
		  objectStore: {url: "s3://bucket/prefix", existingSecret: s3}, settings: {log.retention.bytes: 10000000000, auto.create.topics.enable: false},
		  image: {pullSecrets: [registry]}, serviceAccount: {annotations: {role: quire}},
		  pods: {nodeSelector: {pool: a}, tolerations: [{operator: Exists}], podLabels: {team: a}, extraEnv: [{name: A, value: b}],
		    extraVolumes: [{name: more, emptyDir: {}}], extraVolumeMounts: [{name: more, mountPath: /more}]},
		  bookie: {nodeSelector: {disk: fast}}}`,
		[]string{"OUTSIDE://[kafka.example.com]:31091", "nodePort: 31091", "log.retention.bytes=10000000000", "disk: fast"},
	},
	"hostports": {
		`{layout: split, outside: {type: HostPort, host: "$(MACHINE).example.com"}, tls: {existingSecret: tls, inside: false}}`,
		[]string{"kind: Deployment", "INSIDE=SASL_PLAINTEXT", "OUTSIDE://[$(MACHINE).example.com]:9093"},
	},
}

func testAccepted(t *testing.T, plane *controlPlane) {
	for name, c := range acceptedValues {
		t.Run(name, func(t *testing.T) {
			r, values := plane.newRelease(t, name == "hostports"), harness.TempFile(t, c.values)
			if output, ok := r.helm("lint", "--strict", r.chart, "--values", values); !ok {
				t.Fatal(output)
			}
			rendered, ok := r.helm("template", "quire", r.chart, "--values", values)
			if !ok {
				t.Fatal(rendered)
			}
			for _, text := range c.renders {
				if !strings.Contains(rendered, text) {
					t.Errorf("%q is not rendered", text)
				}
			}
			for document := range strings.SplitSeq(rendered, "\n---\n") {
				if err := r.validate(document); err != nil {
					t.Errorf("%v\n%s", err, document)
				}
			}
		})
	}
	t.Run("control", func(t *testing.T) {
		r := plane.newRelease(t, false)
		rendered, _ := r.helm("template", "quire", r.chart, "--show-only", "templates/workloads.yaml")
		for phrase, spoilt := range map[string]string{
			"unknown field": strings.Replace(rendered, "enableServiceLinks", "enableServiceLink", 1),
			"PodSecurity":   strings.Replace(rendered, "runAsNonRoot: true", "runAsNonRoot: false", 1),
		} {
			if err := r.validate(spoilt); err == nil || !strings.Contains(err.Error(), phrase) {
				t.Errorf("a spoilt StatefulSet should fail with %q: %v", phrase, err)
			}
		}
	})
}

// validate has the server do all but store an object. Pod Security judges a workload by a warning, which counts as an error.
func (r *release) validate(document string) error {
	var object struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
	}
	// The server does not have the Prometheus Operator's types.
	if err := yaml.Unmarshal([]byte(document), &object); err != nil || object.Kind == "PodMonitor" {
		return err
	}
	path := r.path(object.APIVersion, strings.ToLower(object.Kind)+"s")
	return r.call(r.t.Context(), http.MethodPost, path+"?dryRun=All&fieldValidation=Strict", []byte(document), nil)
}

func testRefused(t *testing.T, plane *controlPlane) {
	r := plane.newRelease(t, false)
	for values, phrase := range map[string]string{
		`{node: {replica: 5}}`:                            "replica",
		`{meta: {replicas: 2}}`:                           "/meta/replicas",
		`{httpHosts: ["quire.test:8443"]}`:                "/httpHosts/0",
		`{listenHost: "[::]"}`:                            "/listenHost",
		`{layout: split, outside: {type: LoadBalancer}}`:  "use HostPort, or set broker.kind",
		`{layout: split, tls: {existingSecret: tls}}`:     "no certificate names",
		`{outside: {type: LoadBalancer, host: one.test}}`: "a name of its own",
		`{outside: {type: NodePort}}`:                     "set outside.host",
		`{outside: {type: NodePort, host: kafka.test}}`:   "set outside.port",
		`{outside: {type: HostPort, host: kafka.test}}`:   "its own machine's address",
		`{tls: {clientAuth: required}}`:                   "no authority",
		`{podMonitor: {enabled: true}}`:                   "needs a login",
		`{node: {replicas: 4}, restore: {pod: quire-3}}`:  "one of quire-0, quire-1, quire-2",
		`{restore: {pod: quire-0, from: /data/backup}}`:   "set restore.acceptIncomplete",
		`{decommissioned: [102]}`:                         "delete the claim data-quire-2",
	} {
		if output, ok := r.helm("template", r.chart, "--name-template", "quire", "--values", harness.TempFile(t, values)); ok || !strings.Contains(output, phrase) {
			t.Errorf("%s should be refused with %q:\n%s", values, phrase, output)
		}
	}
}

func testUpgrade(t *testing.T, plane *controlPlane) {
	r := plane.newRelease(t, false)
	secrets := func() []string {
		cluster, err := r.secret(t.Context(), "quire-cluster")
		check(t, err)
		superuser, err := r.secret(t.Context(), "quire-superuser")
		check(t, err)
		return []string{string(cluster["secret"]), string(superuser["password"])}
	}
	if notes := r.apply(`{node: {replicas: 4}}`); !strings.Contains(notes, "quire.upgrade.svc.cluster.local:9092 (SASL_PLAINTEXT)") {
		t.Errorf("the notes do not say where to connect:\n%s", notes)
	}
	first := secrets()
	if len(first[0]) < 32 || len(first[1]) < 32 || first[0] == first[1] {
		t.Fatalf("the secrets are %q", first)
	}
	r.wantRefusal(`{node: {replicas: 3}}`, "quire node decommission 103")
	r.wantRefusal(`{layout: split}`, "the other layout")
	r.apply(`{log: {level: debug}}`)
	if now := secrets(); !reflect.DeepEqual(now, first) {
		t.Fatal("an upgrade changed the secrets")
	}
	if output, ok := r.helm("uninstall", "quire"); !ok {
		t.Fatal(output)
	}
	r.apply(`{}`)
	if now := secrets(); !reflect.DeepEqual(now, first) {
		t.Fatal("a second install changed the secrets, which the volumes still depend on")
	}
}
