package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
)

// apiFlags are common to the verbs that call a node.
type apiFlags struct {
	API     apiAddress    `name:"api" env:"QUIRE_API" default:"127.0.0.1:8081" placeholder:"HOST:PORT" help:"The --http-listen address of any node (default: ${default})."`
	Profile profileFlag   `embed:""`
	Timeout time.Duration `default:"30s" placeholder:"DURATION" help:"How long to wait for each answer (default: ${default})."`
	JSON    bool          `name:"json" help:"Print the result as JSON."`
	Login   loginFlags    `embed:"" group:"Login"`
	TLS     tlsFlags      `embed:"" group:"Login"`

	sender loggedIn
	client client
}

type namespaceFlag struct {
	Namespace string `env:"QUIRE_NAMESPACE" placeholder:"TENANT/NAME" help:"The namespace (default: your own)."`
}

type client = adminpbconnect.AdminServiceClient

// call makes one call, and turns its error into a sentence.
func call[Req, Resp any](flags apiFlags, method func(client, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error), req *Req) (*Resp, error) {
	return callWithin(context.Background(), flags, method, req)
}

// callWithin is call for a verb that may give up sooner, and then returns the context's cause.
func callWithin[Req, Resp any](outer context.Context, flags apiFlags,
	method func(client, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error), req *Req,
) (*Resp, error) {
	ctx, cancel := context.WithTimeout(outer, flags.Timeout)
	defer cancel()
	reply, err := method(flags.client, ctx, connect.NewRequest(req))
	if err == nil {
		return reply.Msg, nil
	}
	return nil, cmp.Or(context.Cause(outer), flags.explain(err))
}

// answerError is a node's own answer, without the code that Connect would put before it.
type answerError struct{ answer *connect.Error }

func (e answerError) Error() string { return e.answer.Message() }

func (e answerError) Unwrap() error { return e.answer }

func (f apiFlags) isAnonymous() bool { return f.Login == loginFlags{} && f.TLS.CertFile == "" }

func (f apiFlags) errNoLogin() error {
	return fmt.Errorf("%s demands a login: give --user, --token-file or --cert-file", f.API.Host)
}

func (f apiFlags) explain(err error) error {
	host := f.API.Host
	failure, _ := errors.AsType[*connect.Error](err)
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isPlain := errors.AsType[tls.RecordHeaderError](err)
	switch network, isNetwork := errors.AsType[*net.OpError](err); {
	case connect.CodeOf(err) == connect.CodeUnauthenticated && f.isAnonymous():
		return f.errNoLogin()
	case connect.IsWireError(err) && failure.Code() != connect.CodeDeadlineExceeded:
		return answerError{failure}
	case connect.CodeOf(err) == connect.CodeDeadlineExceeded || errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s gave no answer in %s, though it may still do what was asked: see quire cluster status, or raise --timeout", host, f.Timeout)
	case isNetwork && network.Op == "dial" && f.Profile.addressOf != "":
		return fmt.Errorf("cannot reach %s (%w): start that node, give profile %s another --api with quire profile update, or choose another --profile", host, network.Err, f.Profile.addressOf)
	case isNetwork && network.Op == "dial":
		return fmt.Errorf("cannot reach %s (%w): give --api the --http-listen address of a running node", host, network.Err)
	case isNetwork && network.Op == "remote error":
		return fmt.Errorf("%s refused the connection (%w): give --cert-file and --key-file that its --tls-client-ca-file vouches for", host, network.Err)
	case isUntrusted:
		return fmt.Errorf("cannot trust %s (%w): give its authority with --ca-file, and --api a name that its certificate has", host, untrusted.Err)
	case errors.Is(err, errWantsTLS):
		return fmt.Errorf("%s speaks TLS: give --ca-file, or --api https://%[1]s", host)
	case isPlain:
		return fmt.Errorf("%s does not speak TLS: to call it unencrypted, give --api http://%[1]s and no certificates", host)
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		return fmt.Errorf("%s does not know this call: check that --api is an --http-listen address, and with quire version --node that its release is not older", host)
	default:
		return fmt.Errorf("%s did not answer as a running node does (%w): check that --api is an --http-listen address, and that the node is ready", host, err)
	}
}
