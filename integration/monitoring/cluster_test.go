// Package monitoring_test checks the metrics against their manual, and what an operator can ask of running nodes.
package monitoring_test

import (
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/monitored"
)

// TestRunningNodes shares a cluster among its cases, of which the last takes the metadata leader away.
func TestRunningNodes(t *testing.T) {
	c := monitored.Start(t, harness.AllRoles, "bookie", "bookie")
	for _, step := range []struct {
		name string
		run  func(monitored.Cluster)
	}{
		{"traffic is counted", trafficIsCounted},
		{"a running repair obeys its rate", aRunningRepairObeysItsRate},
		{"settings are those that Kafka's clients see", settingsAreKafkas},
		{"bad changes are refused", badChangesAreRefused},
		{"the log level changes on a node of any role", theLogLevelChanges},
		{"a diagnosis has no secret", aDiagnosisHasNoSecret},
		{"the manual and the promises have what is served", theManualHasWhatIsServed},
		{"series do not grow with groups and clients", seriesAreBounded},
		{"a node answers without a leader", aNodeAnswersWithoutALeader},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(c.For(t)) })
	}
}
