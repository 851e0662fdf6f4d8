package kafkacompat

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

const maxSaltBytes = 128

// credentialChange sets a user's credential for a mechanism or, without an upsertion, deletes it.
type credentialChange struct {
	user      string
	mechanism metapb.Credential_Mechanism
	upsertion *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

// alterUserSCRAMCredentials serves version 0. As in Kafka, a request may name a user once.
func (b *Broker) alterUserSCRAMCredentials(ctx context.Context, call *protocol.Call,
	req *kmsg.AlterUserSCRAMCredentialsRequest,
) *kmsg.AlterUserSCRAMCredentialsResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	var all []credentialChange
	for _, d := range req.Deletions {
		all = append(all, credentialChange{d.Name, metapb.Credential_Mechanism(d.Mechanism), nil})
	}
	for i, u := range req.Upsertions {
		all = append(all, credentialChange{u.Name, metapb.Credential_Mechanism(u.Mechanism), &req.Upsertions[i]})
	}
	changes, repeated := distinct(all, func(c credentialChange) string { return c.user })
	denied := b.denial(call, auth.Alter, auth.Cluster)
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for some := range slices.Chunk(changes, raftmeta.AccessRecordsPerChange) {
		outcomes := make([]*rejection, len(some))
		for i, c := range some {
			if outcomes[i] = cmp.Or(denied, c.check()); denied == nil && repeated[c.user] {
				outcomes[i] = reject(kerr.DuplicateResource, "The request names this user more than once.")
			}
		}
		if slices.Contains(outcomes, nil) {
			outcomes = b.changeCredentials(ctx, call, some, outcomes)
		}
		for i, c := range some {
			result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: c.user}
			result.ErrorCode, result.ErrorMessage = outcomes[i].fields()
			b.audit(call, result.ErrorCode, "alter credential", auth.Resource{Type: metapb.Acl_USER, Name: c.user},
				zap.Stringer("mechanism", c.mechanism), zap.Bool("deleted", c.upsertion == nil))
			resp.Results = append(resp.Results, result)
		}
	}
	if denied == nil {
		b.awaitPeers(ctx)
	}
	return resp
}

func (c credentialChange) check() *rejection {
	switch u, err := c.upsertion, auth.CheckUserName(c.user); {
	case err != nil:
		return reject(kerr.UnacceptableCredential, "The name is refused: %v.", err)
	case !login.KnowsMechanism(c.mechanism):
		return reject(kerr.UnsupportedSaslMechanism, "There is no SCRAM mechanism %d.", c.mechanism)
	case u == nil:
	case u.Iterations < login.MinIterations || u.Iterations > login.MaxIterations:
		return reject(kerr.UnacceptableCredential, "A credential has %d to %d iterations.", login.MinIterations, login.MaxIterations)
	case len(u.Salt) == 0 || len(u.Salt) > maxSaltBytes || len(u.SaltedPassword) == 0:
		return reject(kerr.UnacceptableCredential, "A credential needs a salt of 1 to %d bytes, and a salted password.", maxSaltBytes)
	}
	return nil
}

// changeCredentials makes the changes that are not refused already, and returns the outcomes of all.
func (b *Broker) changeCredentials(ctx context.Context, call *protocol.Call, changes []credentialChange, refused []*rejection) []*rejection {
	caller, outcomes := callerOf(call), slices.Clone(refused)
	failure := proposalRejection(b.meta.ChangeNamespace(ctx, caller.Namespace, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		change := new(metapb.ChangeNamespace)
		for i, c := range changes {
			stored := view.User(caller.Namespace, c.user)
			switch outcomes[i] = refused[i]; {
			case outcomes[i] != nil:
			case !b.guard.MayChange(caller, stored):
				b.guard.Audit().Denied(caller, "alter credential", "USER:"+c.user)
				outcomes[i] = reject(kerr.ClusterAuthorizationFailed, "The user has a higher role than yours.")
			case c.upsertion == nil && stored.Credential(c.mechanism) == nil:
				outcomes[i] = rejectNoCredential()
			default:
				c.addTo(change, stored)
			}
		}
		if !slices.Contains(outcomes, nil) {
			return nil, nil
		}
		return change, nil
	}))
	for i := range outcomes {
		outcomes[i] = cmp.Or(outcomes[i], failure)
	}
	return outcomes
}

// addTo deletes a member who is left without a credential. A role outlasts its user's password.
func (c credentialChange) addTo(change *metapb.ChangeNamespace, stored *metapb.User) {
	user := &metapb.User{Name: c.user, Role: stored.GetRole()}
	user.Credentials = slices.DeleteFunc(slices.Clone(stored.GetCredentials()), func(other *metapb.Credential) bool { return other.Mechanism == c.mechanism })
	if u := c.upsertion; u != nil {
		user.Credentials = append(user.Credentials, login.CredentialOf(c.mechanism, u.Iterations, u.Salt, u.SaltedPassword))
		slices.SortFunc(user.Credentials, func(a, b *metapb.Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
	}
	if len(user.Credentials) == 0 && user.Role == metapb.User_MEMBER {
		change.DeleteUsers = append(change.DeleteUsers, c.user)
	} else {
		change.PutUsers = append(change.PutUsers, user)
	}
}
