//go:build linux

package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

const restartAll = `{pods: {podAnnotations: {restart: "1"}}}`

func (c *cluster) startLoadInside(workload string, pods int) {
	domain := ".quire-pods." + c.namespace + ".svc.cluster.local:9092"
	var seeds []string
	for i := range pods {
		seeds = append(seeds, fmt.Sprint(workload, "-", i, domain))
	}
	c.startLoad(func(address string) bool { return strings.HasSuffix(address, domain) }, seeds...)
}

// All roles together, with logins and TLS that demands certificates even of the probes.
func testCombined(t *testing.T, plane *controlPlane) {
	c := newCluster(plane.newRelease(t, false))
	c.addCertificate()
	c.install(`tls: {existingSecret: tls, clientAuth: required}`)
	defer c.run()()
	c.awaitRollOut()
	c.startLoadInside("quire", 3)

	c.change(restartAll)
	c.wantJudged(3, true)

	c.change(`{node: {replicas: 4}}`)
	c.wantJudged(0, false)
	status := c.awaitHealthy()
	for i, node := range status.Nodes {
		if node.Id != int32(100+i) || node.Voter != (i < 3) || !strings.HasPrefix(node.Rack, "zone-") {
			t.Errorf("pod %d is %v", i, node)
		}
	}
	c.named("quire-3").mayExit.Store(true)
	c.quire("quire-0", "node", "decommission", "103")
	c.unjudged.Store(true) // It is no node any more, whether or not it has exited yet.
	c.change(`{node: {replicas: 3}, decommissioned: [103]}`)
	c.awaitHealthy()
	c.load.Load().verify()
}

// Brokers in a Deployment, which clients reach by their machines' ports. One upgrade rolls all three workloads at once.
func testSplit(t *testing.T, plane *controlPlane) {
	c := newCluster(plane.newRelease(t, true))
	c.install("layout: split\noutside: {type: HostPort, port: 19093}")
	defer c.run()()
	c.awaitRollOut()
	c.quire("quire-meta-0", "cluster", "status")
	var seeds []string
	for machine := range 3 {
		seeds = append(seeds, fmt.Sprint(c.machineIP(machine), ":19093"))
	}
	c.startLoad(func(address string) bool { return strings.HasSuffix(address, ":19093") }, seeds...)

	c.change(restartAll)
	c.wantJudged(8, true)

	c.change(`{broker: {replicas: 3}, bookie: {replicas: 4}}`)
	c.wantJudged(0, false)
	c.change(`{broker: {replicas: 2}}`)
	c.wantJudged(1, false)
	c.awaitHealthy()
	c.load.Load().verify()
	if testing.Short() {
		return
	}

	// With no broker to repair anything, a roll must still come to its end.
	c.unjudged.Store(true)
	c.change(`{broker: {replicas: 0}}`)
	c.change(`{bookie: {podAnnotations: {restart: "2"}}}`)
}

// One node grows to three, which then meet a drain, a lost volume and the loss of all pods at once.
func testGrown(t *testing.T, plane *controlPlane) {
	if testing.Short() {
		t.Skip("left out of the quick run")
	}
	c := newCluster(plane.newRelease(t, false))
	c.addCertificate()
	c.install("node: {replicas: 1}\ntls: {existingSecret: tls}")
	c.beforeStart = func(ctx context.Context, p *pod) {
		if c.noteWhatIsOwed(ctx, p); p.Metadata.Name == "quire-1" && !c.unjudged.Load() {
			c.report(ctx, emptyDirectory(filepath.Join(p.root, "data")))
		}
	}
	defer c.run()()
	c.awaitRollOut()
	c.startLoadInside("quire", 1)
	c.load.Load().awaitProgress(t.Context())
	c.change(`{node: {replicas: 3}}`)
	c.wantJudged(0, false)

	// Each eviction is asked for until the budget allows it. The second pod returns with an empty volume.
	var last *pod
	for i := range 3 {
		last = c.named(fmt.Sprint("quire-", i))
		refusals := 0
		harness.EventuallyWithin(t, harness.ProgramPatience, "an eviction", func() bool {
			err := c.evict(last.Metadata.Name)
			if refusal, ok := errors.AsType[*apiError](err); ok && refusal.status == http.StatusTooManyRequests && !t.Failed() {
				refusals++
				return false
			}
			check(t, err)
			return true
		})
		if i > 0 && refusals == 0 {
			t.Errorf("the budget did not hold back %s", last.Metadata.Name)
		}
	}
	c.awaitSuccessor(last)
	c.wantJudged(3, true)

	c.unjudged.Store(true)
	last = c.named("quire-0")
	check(t, c.call(t.Context(), http.MethodDelete, c.path("v1", "pods"), nil, nil))
	c.awaitSuccessor(last)
	c.awaitHealthy()
	c.quire("quire-2", "cluster", "status")
	c.load.Load().verify()
}

func emptyDirectory(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
