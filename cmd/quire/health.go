package main

import (
	"context"
	"fmt"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/node"
)

// healthCommand is the health check of an image that has no shell and no curl.
type healthCommand struct {
	API config.Address `env:"QUIRE_API" default:"127.0.0.1:8081" placeholder:"HOST:PORT" help:"The node's --http-listen address (default: ${default})."`
}

func (c *healthCommand) Run() error {
	if err := node.Probe(context.Background(), c.API.String()); err != nil {
		return err
	}
	fmt.Println("ready")
	return nil
}
