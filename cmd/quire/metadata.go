package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type metadataVerbs struct {
	Backup           metadataBackup  `cmd:"" help:"Save the metadata to a file."`
	Restore          metadataRestore `cmd:"" help:"Bring the metadata back after most meta nodes are lost for good."`
	DiscardLeftovers metadataDiscard `cmd:"" help:"After a restore, let the cluster delete what the metadata does not name."`
}

// metadataSummary is enough to tell one backup or replica from another.
type metadataSummary struct {
	Cluster    string     `json:"cluster"`
	Generation uint64     `json:"generation"`
	Index      uint64     `json:"index,string"`
	TakenAt    *time.Time `json:"taken_at,omitempty"`
	Nodes      int32      `json:"nodes"`
	Topics     int32      `json:"topics"`
	Partitions int32      `json:"partitions"`
}

func summarize(view *raftmeta.View, takenAt time.Time) metadataSummary {
	s := metadataSummary{Cluster: view.ClusterID(), Generation: view.Lineage().Generation(), Index: view.Index()}
	if !takenAt.IsZero() {
		s.TakenAt = new(takenAt.UTC())
	}
	for range view.Nodes() {
		s.Nodes++
	}
	for chain := range view.Chains() {
		if topic := view.Topic(chain.ID().Topic); chain.Index == 0 && topic.Namespace != raftmeta.SystemNamespace {
			s.Topics, s.Partitions = s.Topics+1, s.Partitions+topic.Partitions
		}
	}
	return s
}

func (s metadataSummary) rows() [][]string {
	rows := [][]string{
		{"Cluster", s.Cluster},
		{"Version", fmt.Sprintf("generation %d, Raft index %d", s.Generation, s.Index)},
		{"Contents", fmt.Sprintf("%s, %s with %s", counted(s.Nodes, "node"), counted(s.Topics, "topic"), counted(s.Partitions, "partition"))},
	}
	if s.TakenAt != nil {
		rows = append(rows, []string{"Taken", s.TakenAt.Format(time.RFC3339)})
	}
	return rows
}

type metadataDiscard struct {
	Sure  sureFlag `embed:""`
	Flags apiFlags `embed:""`
}

func (metadataDiscard) Help() string {
	return `After a restore, no ledger or object that was written before it is deleted, whatever the retention, since the restored metadata may not know that it holds the only copy of a record. So a better backup or replica can still be restored.

This ends that, for good. Run it once the cluster is healthy and has the data that you expect.

Examples:

  quire metadata discard-leftovers`
}

func (c *metadataDiscard) Run(t terminal) error {
	status, err := call(c.Flags, client.Status, &adminpb.StatusRequest{})
	if err != nil {
		return err
	}
	restore := status.Restore
	if restore == nil {
		return errors.New("the metadata was never restored, so there are no leftovers")
	}
	if restore.KeepingLeftovers {
		what := "every ledger and object from before the restore that the metadata does not name"
		if restore.Incomplete {
			what += ", records that were acknowledged among them"
		}
		if err := c.Sure.toDelete(t, what); err != nil {
			return err
		}
		if restore, err = call(c.Flags, client.DiscardLeftovers, &adminpb.DiscardLeftoversRequest{Generation: restore.Generation}); err != nil {
			return err
		}
	}
	return t.result(c.Flags, restore, "The cluster no longer keeps leftovers. The raft.replaced-* directories in the nodes' data directories are yours to delete.")
}
