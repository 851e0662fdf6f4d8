package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
)

// apiFlags are common to the verbs that call a node.
type apiFlags struct {
	API     apiAddress    `name:"api" env:"QUIRE_API" default:"127.0.0.1:8081" placeholder:"HOST:PORT" help:"The --http-listen address of any node (default: ${default})."`
	Timeout time.Duration `default:"30s" placeholder:"DURATION" help:"How long to wait for each answer (default: ${default})."`
	JSON    bool          `name:"json" help:"Print the result as JSON."`
}

// apiAddress is the URL of a node's HTTP port.
type apiAddress struct{ url.URL }

// UnmarshalText parses HOST:PORT, or a URL for a node behind a proxy.
func (a *apiAddress) UnmarshalText(text []byte) error {
	address := string(text)
	if !strings.Contains(address, "://") {
		if _, _, err := net.SplitHostPort(address); err == nil {
			address = "http://" + address
		}
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:8081", text)
	}
	a.URL = *parsed
	return nil
}

type client = adminpbconnect.AdminServiceClient

// call makes one call, and turns its error into a sentence.
func call[Req, Resp any](flags apiFlags, method func(client, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error), req *Req) (*Resp, error) {
	ctx, cancel := context.WithTimeout(context.Background(), flags.Timeout)
	defer cancel()
	reply, err := method(adminpbconnect.NewAdminServiceClient(http.DefaultClient, flags.API.JoinPath(admin.Prefix).String()), ctx, connect.NewRequest(req))
	if err == nil {
		return reply.Msg, nil
	}
	failure, _ := errors.AsType[*connect.Error](err)
	switch network, isNetwork := errors.AsType[*net.OpError](err); {
	case connect.IsWireError(err) && failure.Code() != connect.CodeDeadlineExceeded:
		return nil, errors.New(failure.Message())
	case connect.CodeOf(err) == connect.CodeDeadlineExceeded:
		return nil, fmt.Errorf("%s gave no answer in %s, though it may still do what was asked: see quire cluster status, or raise --timeout", flags.API.Host, flags.Timeout)
	case isNetwork && network.Op == "dial":
		return nil, fmt.Errorf("cannot reach %s (%w): give --api the --http-listen address of a running node", flags.API.Host, network.Err)
	default:
		return nil, fmt.Errorf("%s did not answer as a running node does (%w): check that --api is an --http-listen address, and that the node is ready", flags.API.Host, err)
	}
}

// partitionArgs name a partition or a coordinator's shard.
type partitionArgs struct {
	Topic       string `arg:"" help:"The topic, or with --coordinator the coordinator: groups or transactions."`
	Partition   int32  `arg:"" help:"The number of the partition or shard."`
	Coordinator bool   `help:"Act on a coordinator's shard."`
}

func (p partitionArgs) message() *adminpb.Partition {
	return &adminpb.Partition{Topic: p.Topic, Index: p.Partition, Coordinator: p.Coordinator}
}

func (p partitionArgs) name() string {
	if p.Coordinator {
		return fmt.Sprintf("shard %d of the %s coordinator", p.Partition, p.Topic)
	}
	return fmt.Sprintf("%s/%d", p.Topic, p.Partition)
}
