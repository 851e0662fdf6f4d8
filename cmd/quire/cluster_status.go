package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// maxRuns bounds the runs of partition numbers in a cell. JSON has them all.
const maxRuns = 8

type clusterStatus struct {
	SafeToStop *int32   `placeholder:"NODE" help:"Say only whether this node is safe to stop."`
	Flags      apiFlags `embed:""`
}

func (clusterStatus) Help() string {
	return `Any node answers, with or without a metadata leader. A node is safe to stop if everything that is in service now would stay so.

The exit code is 3 if the cluster is not healthy or, with --safe-to-stop, if the node is not safe to stop.

Examples:

  quire cluster status
  quire cluster status --api 10.0.0.2:8081 --json
  until quire cluster status --safe-to-stop 2; do sleep 1; done`
}

func (c *clusterStatus) Run(t terminal) error {
	status, err := call(c.Flags, client.Status, &adminpb.StatusRequest{})
	if err != nil {
		return err
	}
	if c.SafeToStop == nil {
		return answer(t.result(c.Flags, status, renderStatus(status)), status.Healthy)
	}
	i := slices.IndexFunc(status.Nodes, func(n *adminpb.Node) bool { return n.Id == *c.SafeToStop })
	if i < 0 {
		return fmt.Errorf("there is no node %d: quire cluster status lists them", *c.SafeToStop)
	}
	node := status.Nodes[i]
	text := fmt.Sprintf("Node %d is safe to stop.", node.Id)
	if !node.SafeToStop {
		text = fmt.Sprintf("Node %d is not safe to stop:\n  %s", node.Id, strings.Join(node.WhyNotSafe, "\n  "))
	}
	return answer(t.result(c.Flags, node, text), node.SafeToStop)
}

func renderStatus(s *adminpb.StatusResponse) string {
	leader := fmt.Sprintf("led by node %d", s.GetLeader())
	if s.Leader == nil {
		leader = "NO LEADER"
	}
	facts := [][]string{
		{"Cluster", s.Cluster},
		{"Healthy", yesNo(s.Healthy)},
		{"Metadata", fmt.Sprintf("%s, %d of %s up", leader, s.VotersUp, counted(s.Voters, "voter"))},
		{"Partitions", fmt.Sprintf("%d, and %s: %d offline, %d under-replicated",
			s.Partitions, counted(s.Shards, "coordinator shard"), s.Offline.GetCount(), s.UnderReplicated.GetCount())},
	}
	if s.Tiers != nil {
		facts = append(facts, []string{"Tiers", describeTiers(s.Tiers)})
	}
	summary := table(append(facts, releaseRows(s)...))
	if warnings := s.Tiers.GetWarnings(); len(warnings) > 0 {
		summary += "\n\nWarning: " + harmless(strings.Join(warnings, ".\nWarning: ")) + "."
	}
	if s.Restore.GetKeepingLeftovers() {
		summary += fmt.Sprintf("\n\nThe metadata was restored at %s. Nothing from before is deleted until quire metadata discard-leftovers.",
			time.UnixMilli(s.Restore.AtMs).UTC().Format(time.RFC3339))
	}
	if s.Leader == nil {
		summary += fmt.Sprintf("\n\nThis is what node %d last knew. Open ledgers are still written and read, but nothing moves,\n"+
			"rolls over or is created until %s can reach each other.\nIf too many are lost for good, see quire metadata restore --help.", s.AnsweredBy, counted(s.Voters/2+1, "voter"))
	}
	unsafe := [][]string{{"NODE", "REASON"}}
	for _, node := range s.Nodes {
		for _, reason := range node.WhyNotSafe {
			unsafe = append(unsafe, []string{number(node.Id), reason})
		}
	}
	offline := section("OFFLINE", problemRows(s.Offline))
	if s.Tiers.GetDamagedLedgers() > 0 {
		offline += "\n\nPut a damaged object back, or give its offsets up with kafka-delete-records.sh. The partition's other records are served."
	}
	if offline != "" && (s.Tiers.GetDamagedLedgers() == 0 || slices.ContainsFunc(s.Nodes, func(n *adminpb.Node) bool { return n.State != "up" })) {
		offline += "\n\nStart the nodes that are down. Where every copy is gone for good, see quire partition recover --help."
	}
	return summary + section("NODES", nodeRows(s.Nodes)) + offline +
		section("UNDER-REPLICATED", problemRows(s.UnderReplicated)) +
		section("NOT REDUNDANT BY SETTING", problemRows(s.SingleCopy)) +
		section("NOT SAFE TO STOP", unsafe)
}

func describeTiers(t *adminpb.Tiers) string {
	text := fmt.Sprintf("%s on the bookies, %s in %s", inBytes(t.LocalBytes), inBytes(t.RemoteBytes), counted(t.Objects, "object"))
	if t.LagBytes > 0 {
		lag := time.Duration(t.LagMs) * time.Millisecond
		text += fmt.Sprintf("; %s to upload, up to %s old", inBytes(t.LagBytes), lag.Round(time.Second))
	}
	return text
}

func nodeRows(nodes []*adminpb.Node) [][]string {
	rows := [][]string{{"ID", "STATE", "ROLES", "ADDRESS", "RACK", "OWNS", "LEDGERS", "FREE", "SAFE-TO-STOP"}}
	for _, n := range nodes {
		state, free := n.State, cmp.Or(n.Disk, "-")
		if n.Decommissioning {
			state += ",decommissioning"
		} else if n.Draining {
			state += ",drained"
		}
		if n.Disk == "ok" {
			free = inBytes(n.FreeBytes)
		}
		rows = append(rows, []string{
			number(n.Id), state, strings.Join(n.Roles, ","), n.Address, cmp.Or(n.Rack, "-"),
			number(n.Owned), number(n.Ledgers), free, yesNo(n.SafeToStop),
		})
	}
	return rows
}

func problemRows(problems *adminpb.Problems) [][]string {
	rows := [][]string{{"TOPIC", "PARTITIONS", "REASON"}}
	for _, p := range problems.GetList() {
		topic := p.Topic
		if p.Coordinator {
			topic += " (coordinator)"
		} else if p.Namespace != raftmeta.DefaultNamespace {
			topic = p.Namespace + "/" + topic
		}
		rows = append(rows, []string{topic, runs(p.Partitions), p.Reason})
	}
	if omitted := problems.GetOmitted(); omitted > 0 {
		rows = append(rows, []string{"...", "", fmt.Sprintf("and %d more", omitted)})
	}
	return rows
}

// runs writes rising numbers as 0-3,7.
func runs(numbers []int32) string {
	var parts []string
	for len(numbers) > 0 {
		if len(parts) == maxRuns {
			return fmt.Sprintf("%s and %d more", strings.Join(parts, ","), len(numbers))
		}
		n := 1
		for n < len(numbers) && numbers[n] == numbers[n-1]+1 {
			n++
		}
		part := number(numbers[0])
		if n > 1 {
			part += "-" + number(numbers[n-1])
		}
		parts, numbers = append(parts, part), numbers[n:]
	}
	return strings.Join(parts, ",")
}
