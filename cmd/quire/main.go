// Quire is a message broker that speaks the Kafka protocol.
//
// This package is its command line: main.go has the tree of verbs, and a verb is in the file of its
// name. Most turn their flags into a call of the admin API (client.go) and print the answer (terminal.go).
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/node"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// exitNo says that a question was answered, and the answer is bad.
	exitNo = 3
)

// errNo ends the process with exitNo. The output has already said why.
var errNo = errors.New("no")

// serveLine is all that a node parses. The whole grammar would cost it megabytes.
type serveLine struct {
	Serve config.Config `cmd:"" help:"Run a node."`
}

type commandLine struct {
	serveLine `embed:""`
	Cluster   struct {
		Status   clusterStatus   `cmd:"" help:"Show what is offline or not redundant, and which nodes are safe to stop."`
		Settings clusterSettings `cmd:"" help:"Show the broker settings that change without a restart."`
		Set      clusterSet      `cmd:"" help:"Change broker settings, such as the repair rate, without a restart."`
		Unset    clusterUnset    `cmd:"" help:"Take changed broker settings back."`
		Upgrade  upgradeVerbs    `cmd:"" help:"End a change of release."`
	} `cmd:"" help:"Look at a cluster, change its settings, and end an upgrade."`
	Node struct {
		Drain        nodeDrain        `cmd:"" help:"Move a node's partitions away, and give it no new ones."`
		Undrain      nodeUndrain      `cmd:"" help:"Undo a drain, or call off a decommission."`
		Decommission nodeDecommission `cmd:"" help:"Move everything off a node, and remove it for good."`
		LogLevel     nodeLogLevel     `cmd:"" help:"Show how much the nodes log, or change that without a restart."`
	} `cmd:"" help:"Take nodes out of service, and change how much they log."`
	Topic     topicVerbs `cmd:"" help:"Manage topics and their records."`
	Partition struct {
		Move       partitionMove       `cmd:"" help:"Give a partition to another broker."`
		Recover    partitionRecover    `cmd:"" help:"Show a partition's lost offsets, or give them up."`
		RecoverAll partitionRecoverAll `cmd:"" help:"Do that for every partition and shard that is offline."`
	} `cmd:"" help:"Move and recover partitions."`
	Ledger       ledgerVerbs `cmd:"" help:"See where a partition's records are stored."`
	Subscription struct {
		List     subscriptionList     `cmd:"" help:"List subscriptions, with their types and backlogs."`
		Describe subscriptionDescribe `cmd:"" help:"Show a subscription's cursor, backlog and consumers in each partition."`
		Create   subscriptionCreate   `cmd:"" help:"Subscribe a group to a topic before it has consumers."`
		Seek     subscriptionSeek     `cmd:"" help:"Move a subscription to an offset, a time, the start or the end."`
		SetType  subscriptionSetType  `cmd:"" help:"Change how a group consumes."`
		Delete   subscriptionDelete   `cmd:"" help:"Delete a subscription, and with it its hold on the topic's data."`
	} `cmd:"" help:"Look at and change what groups consume."`
	Schema    schemaVerbs    `cmd:"" help:"Manage the schemas in the registry."`
	Tenant    tenantVerbs    `cmd:"" help:"Manage the teams that share a cluster."`
	Namespace namespaceVerbs `cmd:"" help:"Manage a tenant's namespaces, and share topics between them."`
	User      userVerbs      `cmd:"" help:"Manage users, their passwords and their roles."`
	ACL       aclVerbs       `cmd:"" name:"acl" help:"Manage what users may do."`
	Metadata  metadataVerbs  `cmd:"" help:"Back up and restore the metadata."`
	Bench     benchVerbs     `cmd:"" help:"Measure any Kafka-compatible cluster under load."`
	Health    healthCommand  `cmd:"" help:"Exit with 0 if a node is ready."`
	Secret    secretCommand  `cmd:"" help:"Make a cluster secret."`

	Config     configVerbs       `cmd:"" help:"Check a node's options without starting it."`
	Debug      debugVerbs        `cmd:"" help:"Collect what a bug report needs."`
	Profile    profileVerbs      `cmd:"" help:"Save addresses and logins under names."`
	Completion completionCommand `cmd:"" help:"Print the script that has a shell complete quire's words."`
	Version    versionCommand    `cmd:"" help:"Show this binary's version, and a node's."`
}

// usageError ends the process with exitUsage.
type usageError struct{ error }

func main() {
	t := newTerminal(os.Stdin, os.Stdout, os.Stderr)
	err := run(t, os.Args[1:])
	if err == nil {
		return
	}
	if errors.Is(err, errNo) {
		os.Exit(exitNo)
	}
	fmt.Fprintln(t.notes, "quire:", strings.ReplaceAll(err.Error(), "\n", "; "))
	if _, ok := errors.AsType[usageError](err); ok {
		os.Exit(exitUsage)
	}
	os.Exit(exitFailure)
}

func newParser(grammar any) *kong.Kong {
	return kong.Must(grammar, durations,
		kong.Name("quire"), kong.Description("A message broker that speaks the Kafka protocol."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true}))
}

// withHabits takes the spellings that people know from other programs.
func withHabits(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return slices.Concat(args[1:], []string{"--help"})
	case args[0] == "--version":
		return slices.Concat([]string{"version"}, args[1:])
	}
	return args
}

func run(t terminal, args []string) error {
	var cli commandLine
	var grammar any = &cli
	if len(args) > 0 && args[0] == "serve" {
		grammar = &cli.serveLine
	}
	parser := newParser(grammar)
	if len(args) == 2 && args[0] == completeVerb {
		return complete(t, parser.Model.Node, args[1])
	}
	parsed, err := parse(parser, &t, withHabits(args))
	if err != nil && lacksOnlyAVerb(parsed) {
		return usageError{cmp.Or(parsed.PrintUsage(false), fmt.Errorf("%s needs one of these commands", parsed.Command()))}
	} else if err != nil {
		return usageError{config.Explain(parsed, err)}
	}
	if parsed.Command() != "serve" {
		return runVerb(parsed, t)
	}
	if err := cli.Serve.Complete(parsed, os.Environ()); err != nil {
		return usageError{err}
	}
	return node.Run(cli.Serve)
}

func lacksOnlyAVerb(parsed *kong.Context) bool {
	return parsed.Error == nil && parsed.Selected() != nil && !parsed.Selected().Leaf()
}

func answer(err error, good bool) error {
	if err == nil && !good {
		return errNo
	}
	return err
}
