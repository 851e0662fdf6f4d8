// Quire is a message broker that speaks the Kafka protocol.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/node"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	var cli struct {
		Serve config.Config `cmd:"" help:"Run a node."`
	}
	parser := kong.Must(&cli, kong.Name("quire"), kong.Description("A message broker that speaks the Kafka protocol."))
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		exit(exitUsage, config.Explain(err))
	}
	if err := cli.Serve.Complete(parsed, os.Environ()); err != nil {
		exit(exitUsage, err)
	}
	if err := node.Run(cli.Serve); err != nil {
		exit(exitFailure, err)
	}
}

func exit(code int, err error) {
	fmt.Fprintln(os.Stderr, "quire:", strings.ReplaceAll(err.Error(), "\n", "; "))
	os.Exit(code)
}
