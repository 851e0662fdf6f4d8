package admin

import (
	"context"
	"strings"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/diagnose"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/traffic"
	"github.com/quiremq/quire/internal/version"
)

const diagnoseTimeout = 30 * time.Second

// Process is what the API tells of this node's process, and changes in it.
type Process struct {
	Started time.Time
	// LogLevel is the one that Kafka's BROKER_LOGGER changes too.
	LogLevel  zap.AtomicLevel
	Traffic   *traffic.Meter
	Diagnosis diagnose.Sources
}

func (s *service) WhoAmI(ctx context.Context, _ *connect.Request[adminpb.WhoAmIRequest]) (*connect.Response[adminpb.Self], error) {
	caller := scopeOf(ctx).caller
	return connect.NewResponse(&adminpb.Self{
		Principal: caller.String(), Namespace: caller.Namespace, Role: strings.ToLower(s.Guard.Role(caller).String()), Auth: s.Guard.Enforcing(),
		SeesCluster: scopeOf(ctx).seesCluster(),
		Node:        s.Session.Node, Version: version.String(), Cluster: s.Meta.View().ClusterID(),
	}), nil
}

func (s *service) GetTraffic(ctx context.Context, _ *connect.Request[adminpb.TrafficRequest]) (*connect.Response[adminpb.Traffic], error) {
	nodes, err := s.addressed(nil)
	answers, _ := askEach(ctx, s, nodes, adminpbconnect.PeerServiceClient.Traffic, func(n *metapb.Node) *adminpb.NodeRequest { return &adminpb.NodeRequest{Id: n.Id} })
	all := new(adminpb.Traffic)
	for _, counted := range answers {
		if counted != nil {
			all.Nodes = append(all.Nodes, counted)
		}
	}
	return answer(all, err)
}

func (p *peerService) Traffic(_ context.Context, req *connect.Request[adminpb.NodeRequest]) (*connect.Response[adminpb.NodeTraffic], error) {
	started, totals := p.cfg.Process.Started, p.cfg.Process.Traffic.Totals()
	counted := &adminpb.NodeTraffic{
		Node: p.cfg.Session.Node, StartedMs: started.UnixMilli(), UptimeMs: time.Since(started).Milliseconds(),
		ProducedBytes: totals.ProducedBytes, ProducedRecords: totals.ProducedRecords, FetchedBytes: totals.FetchedBytes,
		Requests: totals.Requests, Connections: int32(totals.Connections),
	}
	if p.cfg.Ledgers != nil {
		counted.RepairedBytes = p.cfg.Ledgers.Stats().RepairedBytes
	}
	return answer(counted, p.checkAddressee(req.Msg.Id))
}

func (s *service) GetLogLevel(ctx context.Context, req *connect.Request[adminpb.LogLevelRequest]) (*connect.Response[adminpb.LogLevels], error) {
	return answer(s.logLevels(ctx, req.Msg.Node, ""))
}

func (s *service) SetLogLevel(ctx context.Context, req *connect.Request[adminpb.LogLevelRequest]) (*connect.Response[adminpb.LogLevels], error) {
	if _, err := parseLogLevel(req.Msg.Level); err != nil {
		return nil, err
	}
	return answer(s.logLevels(ctx, req.Msg.Node, req.Msg.Level))
}

func parseLogLevel(text string) (zapcore.Level, error) {
	var level config.LogLevel
	if text == "" {
		return 0, fail(connect.CodeInvalidArgument, "name a log level: debug, info, warn or error")
	}
	if err := level.UnmarshalText([]byte(text)); err != nil {
		return 0, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return zapcore.Level(level), nil
}

// logLevels returns the nodes' levels, after setting them unless to is empty.
func (s *service) logLevels(ctx context.Context, id *int32, to string) (*adminpb.LogLevels, error) {
	nodes, err := s.addressed(id)
	if err != nil {
		return nil, err
	}
	levels, failures := askEach(ctx, s, nodes, adminpbconnect.PeerServiceClient.LogLevel, func(n *metapb.Node) *adminpb.LogLevelRequest {
		return &adminpb.LogLevelRequest{Node: &n.Id, Level: to}
	})
	for i, failure := range failures {
		if failure != nil {
			levels[i] = &adminpb.NodeLogLevel{Node: nodes[i].Id, Failure: message(failure)}
		}
	}
	return &adminpb.LogLevels{Nodes: levels}, nil
}

func (p *peerService) LogLevel(_ context.Context, req *connect.Request[adminpb.LogLevelRequest]) (*connect.Response[adminpb.NodeLogLevel], error) {
	if err := p.checkAddressee(req.Msg.GetNode()); err != nil {
		return nil, err
	}
	if req.Msg.Level != "" {
		level, err := parseLogLevel(req.Msg.Level)
		if err != nil {
			return nil, err
		}
		p.cfg.Log.Info("changing the log level", zap.Stringer("to", level))
		p.cfg.Process.LogLevel.SetLevel(level)
	}
	return connect.NewResponse(&adminpb.NodeLogLevel{Node: p.cfg.Session.Node, Level: p.cfg.Process.LogLevel.String()}), nil
}

func (s *service) Diagnose(ctx context.Context, req *connect.Request[adminpb.DiagnoseRequest]) (*connect.Response[adminpb.Diagnosis], error) {
	node, err := nodeIn(s.Meta.View(), req.Msg.Node)
	if err != nil {
		return nil, err
	}
	timeout := diagnoseTimeout
	if node.Down {
		timeout = answerTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A new request, as the caller's has its login in the header.
	reply, err := s.peer(node).Diagnose(ctx, connect.NewRequest(req.Msg))
	if err != nil {
		return nil, errNoAnswer(node.Id, err)
	}
	return connect.NewResponse(reply.Msg), nil
}

func (p *peerService) Diagnose(_ context.Context, req *connect.Request[adminpb.DiagnoseRequest]) (*connect.Response[adminpb.Diagnosis], error) {
	if err := p.checkAddressee(req.Msg.Node); err != nil {
		return nil, err
	}
	return connect.NewResponse(&adminpb.Diagnosis{Files: p.cfg.Process.Diagnosis.Files()}), nil
}
