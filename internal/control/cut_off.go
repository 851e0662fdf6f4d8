package control

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	cutOffCheckInterval = 250 * time.Millisecond
	// cutOffTimeouts is how many node timeouts it must last. By then a bookie
	// that has died is marked down, and no longer counts.
	cutOffTimeouts = 3
)

// cutOffWatch has a broker step down while it reaches Raft but too few bookies.
// Otherwise it would keep chains that it cannot write and others could.
type cutOffWatch struct {
	*Controller
	lastConnected time.Time
}

func (w *cutOffWatch) check(ctx context.Context) {
	view, now := w.cfg.Meta.View(), time.Now()
	if _, led := w.cfg.Meta.Leader(); !led {
		w.lastConnected = now // The view does not say who is down.
		return
	}
	if !w.lacksBookies(view) {
		w.lastConnected = now
	}
	was := view.Node(w.cfg.Session.Node).GetCutOff()
	cutOff := w.lastConnected != now && (was || now.Sub(w.lastConnected) > cutOffTimeouts*w.cfg.Timeout)
	if cutOff == was {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Timeout)
	defer cancel()
	_, err := w.cfg.Meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: &metapb.SetNodeState{
		Id: w.cfg.Session.Node, Session: w.cfg.Session.Token, CutOff: &cutOff,
	}}})
	switch {
	case err != nil:
		w.log.Debug("cannot record whether this broker reaches its bookies; will try again", zap.Error(err))
	case cutOff:
		w.log.Warn("this broker cannot reach half of the bookies that are up, and gives its partitions away: check the network")
	default:
		w.log.Info("this broker reaches its bookies again")
	}
}

// lacksBookies reports whether half or more of the bookies that are up cannot be reached.
func (w *cutOffWatch) lacksBookies(view *raftmeta.View) bool {
	up, unreachable := 0, 0
	for node := range view.Nodes() {
		if node.Bookie != 0 && !node.Down {
			if up++; !w.cfg.Reaches(node.Bookie) {
				unreachable++
			}
		}
	}
	return unreachable > 0 && 2*unreachable >= up
}
