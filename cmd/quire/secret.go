package main

import (
	"fmt"

	"github.com/quiremq/quire/internal/rpc"
)

type secretCommand struct {
	File string `arg:"" help:"Where to write it. A secret that is already there is kept."`
}

func (c *secretCommand) Run() error {
	made, err := rpc.EnsureSecret(c.File)
	if err != nil {
		return err
	}
	if made {
		fmt.Println("wrote a new cluster secret to", c.File)
	} else {
		fmt.Println("kept the cluster secret in", c.File)
	}
	return nil
}
