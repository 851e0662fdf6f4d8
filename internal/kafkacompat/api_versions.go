package kafkacompat

import (
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

// apiVersions serves versions 0-5: 3 names the client's software, and 5 the node
// that it means to reach. The server answers newer versions itself.
func (b *Broker) apiVersions(_ context.Context, _ *protocol.Call, req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	if resp.ErrorCode = codeFor(b.checkAPIVersions(req)); resp.ErrorCode == 0 {
		resp.ApiKeys = b.mux.Versions()
		listFeatures(resp, req.Version)
	}
	return resp
}

// features are those of Kafka's that clients and tools look for. Each is always at its highest level.
var features = []struct {
	name  string
	level int16
}{
	{"group.version", 1},
	{"share.version", 2},
	{"transaction.version", 2},
}

func listFeatures(resp *kmsg.ApiVersionsResponse, version int16) {
	resp.FinalizedFeaturesEpoch = 0
	for _, f := range features {
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
		// Below version 4, Java clients fail on a range that starts at 0.
		if version >= 4 {
			resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MaxVersion: f.level})
		}
	}
}

func (b *Broker) checkAPIVersions(req *kmsg.ApiVersionsRequest) error {
	if req.Version < 3 {
		return nil
	}
	namesCluster, namesNode := req.ClusterID != nil, req.NodeID != -1
	switch {
	case !softwareLabel.MatchString(req.ClientSoftwareName), !softwareLabel.MatchString(req.ClientSoftwareVersion):
		return kerr.InvalidRequest
	case namesCluster != namesNode:
		return kerr.InvalidRequest
	case namesCluster && (*req.ClusterID != b.meta.View().ClusterID() || req.NodeID != b.nodeID):
		// The address has passed to another node since the client learnt it.
		return kerr.RebootstrapRequired
	default:
		return nil
	}
}
