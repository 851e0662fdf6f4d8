package machine

import (
	"fmt"

	"github.com/quiremq/quire/internal/settings"
)

func (g *group) isShare() bool { return g.consumer != nil && g.consumer.share }

// storedAsShare is isShare for the applied state of a group, which may be nil.
func (g *group) storedAsShare() bool {
	return g != nil && g.storedConsumer != nil && g.storedConsumer.header.GetShare()
}

// admitProtocol refuses a client of share groups, or of consumer groups, if the group
// is of the other kind or is set to be. A group never changes from one to the other.
func (s *step) admitProtocol(id GroupID, share bool) error {
	switch g := s.groups[id]; {
	case g == nil:
	case g.isShare() && !share:
		return errShareGroup
	case !g.isShare() && share:
		return errNotShareGroup
	case !g.membership().empty():
		return nil
	}
	switch t := s.GroupSettings(id).Type; {
	case t == "" || t.ForShareGroups() == share:
		return nil
	case share:
		return fmt.Errorf("%w: %s is %s, which needs an ordinary consumer", ErrWrongType, settings.SubscriptionType, t)
	default:
		return fmt.Errorf("%w: %s is %s, which needs a share consumer", ErrWrongType, settings.SubscriptionType, t)
	}
}

func (s *step) noteRefusal(id GroupID, why error) {
	s.out.Notes = append(s.out.Notes, Note{Group: id, Event: "member refused", Reason: why.Error()})
}

func (s *step) exclusive(g *group) bool { return s.GroupSettings(g.id).Type == settings.Exclusive }

// typeInForce is what a share group's members joined under, or what the next would.
func (g *group) typeInForce(set settings.Subscription) settings.Subscription {
	switch {
	case !g.isShare() && set == settings.Exclusive:
		return settings.Exclusive
	case !g.isShare():
		return settings.Failover
	case g.consumer.empty() && set == settings.KeyShared, !g.consumer.empty() && g.consumer.keyed:
		return settings.KeyShared
	default:
		return settings.Shared
	}
}
