package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/certs"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// security is what the Kafka and HTTP ports share.
type security struct {
	// certificates is nil without TLS.
	certificates *certs.Source
	guard        *auth.Guard
	logins       *login.Authenticator
	// superuser has the credentials for --superuser.
	superuser []*metapb.Credential
}

// readSecurity reads every file that the options name, so that a bad one stops the start before anything is stored.
func (n *Node) readSecurity(p *parts, auditLog *zap.Logger) error {
	cfg, s := &p.cfg.Security, &n.security
	issuer, err := n.readSecurityFiles(cfg)
	if err != nil {
		return err
	}
	audit, err := n.openAudit(cfg, auditLog)
	view := func() *raftmeta.View { return p.meta.View() }
	s.guard, s.logins = auth.NewGuard(cfg.Auth, view, audit), login.New(view, issuer)
	return err
}

// readSecurityFiles changes no file, and calls no issuer.
func (n *Node) readSecurityFiles(cfg *config.Security) (issuer *login.Issuer, err error) {
	s := &n.security
	if cfg.TLSCertFile != "" {
		if s.certificates, err = certs.Open(certs.Files{Cert: cfg.TLSCertFile, Key: cfg.TLSKeyFile, CA: cfg.TLSClientCAFile}, n.log.Named("tls")); err != nil {
			return nil, fmt.Errorf("cannot use the --tls files: %w", err)
		}
	}
	if cfg.Superuser != "" {
		password, err := login.ReadPassword(cfg.SuperuserPasswordFile)
		if err == nil {
			s.superuser, err = login.Credentials(password)
		}
		if err != nil {
			return nil, fmt.Errorf("--superuser-password-file: %w", err)
		}
	}
	if cfg.OAuthIssuer != "" {
		issuer, err = login.NewIssuer(login.IssuerConfig{Issuer: cfg.OAuthIssuer, Audience: cfg.OAuthAudience, Keys: cfg.OAuthKeys, Log: n.log.Named("oauth")})
		if err != nil {
			return nil, fmt.Errorf("--oauth-issuer or --oauth-keys: %w", err)
		}
	}
	return issuer, nil
}

func (n *Node) openAudit(cfg *config.Security, log *zap.Logger) (*auth.Audit, error) {
	if cfg.AuditLog != "" {
		file, err := os.OpenFile(cfg.AuditLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, fmt.Errorf("--audit-log: %w", err)
		}
		n.onStop("the audit log's file", func(context.Context) error { return file.Close() })
		log = (&config.Config{LogFormat: config.LogJSON}).AuditLogger(file)
	} else if !cfg.Auth {
		log = nil
	}
	audit := auth.NewAudit(log)
	n.onStop("the audit log", func(context.Context) error {
		audit.Flush()
		return nil
	})
	return audit, nil
}

// secured puts TLS on a socket.
func (s *security) secured(socket net.Listener, clients tls.ClientAuthType) net.Listener {
	return tls.NewListener(socket, s.certificates.Server(clients))
}

// ensureSuperuser leaves one that exists alone, so that a restart undoes no change of its password.
func (n *Node) ensureSuperuser(ctx context.Context, p *parts) error {
	name := p.cfg.Superuser
	exists := func(view *raftmeta.View) bool {
		return view.User(raftmeta.DefaultNamespace, name).GetRole() == metapb.User_SUPERUSER
	}
	if name == "" || exists(p.meta.View()) {
		return nil
	}
	created := false
	err := p.meta.ChangeNamespace(ctx, raftmeta.DefaultNamespace, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		if created = !exists(view); !created {
			return nil, nil
		}
		// A namesake is deleted, or the connections that its password opened would become a superuser's.
		return &metapb.ChangeNamespace{
			DeleteUsers: []string{name}, PutUsers: []*metapb.User{{Name: name, Role: metapb.User_SUPERUSER, Credentials: n.security.superuser}},
		}, nil
	})
	if err != nil {
		return fmt.Errorf("creating the superuser %s: %w", name, err)
	}
	if created {
		by := &auth.Caller{Principal: auth.Principal{Namespace: raftmeta.DefaultNamespace}, Via: "--superuser"}
		n.security.guard.Audit().Changed(by, "create superuser", "USER:"+name)
	}
	return nil
}

// openPort is a bound port, and the Kafka listener on it, which is "" for the HTTP port.
type openPort struct {
	listener string
	address  netip.AddrPort
}

// exposure says plainly what others on the network can do at a port, or returns "".
func (port openPort) exposure(cfg *config.Security) string {
	inClear := cfg.Of(port.listener).Protocol == config.SASLPlaintext
	if port.listener == "" {
		inClear = cfg.TLSCertFile == "" || cfg.HTTPPlaintext
	}
	switch {
	case port.address.Addr().IsLoopback():
	case !cfg.Auth:
		return "anyone who can connect to this port can read, change and delete all data: add --auth, or listen on 127.0.0.1"
	case inClear:
		return "passwords and tokens can be read on their way to this port: use TLS"
	}
	return ""
}

func (n *Node) warnOfExposure(p *parts) {
	warn := func(flag, listener, address string) {
		bound, _ := netip.ParseAddrPort(address) // It is a socket's own.
		if warning := (openPort{listener, bound}).exposure(&p.cfg.Security); warning != "" {
			n.log.Warn(warning, zap.String("port", flag), zap.String("address", address))
		}
	}
	warn("--http-listen", "", n.HTTPAddr())
	for _, l := range n.listeners {
		warn("--kafka-listen "+l.name, l.name, l.sockets[0].Addr().String())
	}
	if p.cfg.Auth && login.FirstSuperuser(p.meta.View()) == nil {
		n.log.Warn("the cluster has no superuser, so nobody can grant access: start a node with --superuser and --superuser-password-file")
	}
}
