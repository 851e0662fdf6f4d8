package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
)

// Rule says who may use a route. The zero value is no rule, and Handle refuses it.
type Rule struct {
	public bool
	allows func(*auth.Guard, *auth.Caller) bool
	// bodyBytes, if set, takes the place of MaxBodyBytes.
	bodyBytes int64
	costly    bool
	queues    bool
}

// WithBody returns the rule with another bound on a request's body.
func (r Rule) WithBody(bytes int64) Rule {
	r.bodyBytes = bytes
	return r
}

// Costly returns the rule for a GET that sets the node to work. Another site must not even be able to start it.
func (r Rule) Costly() Rule {
	r.costly = true
	return r
}

// Queuing returns the rule for a handler that may wait long for its turn. Such requests leave their tenant room for others.
func (r Rule) Queuing() Rule {
	r.queues = true
	return r
}

// Public lets anyone in, also while the node starts. The handler must reveal nothing of tenants.
func Public() Rule { return Rule{public: true} }

// OnBrokers is for what concerns every namespace. See auth.Guard.AuthorizeOnBrokers.
func OnBrokers(op auth.Operation) Rule {
	return Rule{allows: func(g *auth.Guard, c *auth.Caller) bool { return g.AuthorizeOnBrokers(c, op) }}
}

// ByHandler asks only for a login. It is for a handler that authorizes CallerOf for what the body names.
func ByHandler() Rule { return Rule{allows: func(*auth.Guard, *auth.Caller) bool { return true }} }

func (s *Server) guarded(rule Rule, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		guard := s.cfg.Guard
		if !s.admitting.Load() {
			refuseWhileStarting(w)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Frame-Options", "DENY")
		// Before the login, so that another site cannot even make a browser ask for a password.
		if why := s.whyForeign(r, rule); why != "" {
			guard.Audit().Denied(callerAt(r, auth.Anonymous), "call from another site", r.URL.Path)
			refuse(w, http.StatusForbidden, why)
			return
		}
		caller := s.logIn(w, r)
		if caller == nil {
			return
		}
		if !rule.allows(guard, caller) {
			refuse(w, http.StatusForbidden, fmt.Sprintf("%s may not use %s", caller.Principal, r.URL.Path))
			return
		}
		release, ok := s.seats.hold(r.Context(), claim{
			tenant: metapb.TenantOf(caller.Namespace), superuser: guard.Role(caller) == metapb.User_SUPERUSER, queues: rule.queues,
		})
		if !ok {
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests, "too many requests are under way at this node: try again")
			return
		}
		defer release()
		r = r.WithContext(context.WithValue(r.Context(), callerKey{}, caller))
		r.Body = http.MaxBytesReader(w, r.Body, cmp.Or(rule.bodyBytes, MaxBodyBytes))
		next.ServeHTTP(w, r)
	})
}
