package login

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login/logintest"
	"github.com/quiremq/quire/internal/certs/certstest"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// converse has franz-go log in, through a line that may change what it says.
func converse(t *testing.T, a *Authenticator, client sasl.Mechanism, alter func(message string) string) (*Identity, error) {
	t.Helper()
	e := a.Begin(client.Name())
	session, message, err := client.Authenticate(t.Context(), "")
	must(t, err)
	for e.Proved == nil {
		reply, err := e.Step(t.Context(), []byte(alter(string(message))))
		if err != nil {
			return e.Proved, err
		}
		_, message, err = session.Challenge(reply)
		must(t, err)
	}
	return e.Proved, nil
}

func unaltered(message string) string { return message }

func passwordClients(actAs, user, password string) []sasl.Mechanism {
	scram := franzscram.Auth{Zid: actAs, User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{Zid: actAs, User: user, Pass: password}.AsMechanism(), scram.AsSha256Mechanism(), scram.AsSha512Mechanism()}
}

func TestPasswords(t *testing.T) {
	c := newCluster(t)
	c.setPassword("ann", "one")
	c.setPassword(shop+"/ann", "two")
	c.setPassword("CN=a,O=b=2C", "pässwörd, =")
	c.putUser("roleonly", metapb.User_SUPERUSER)
	a := New(c.View, nil)
	for _, test := range []struct {
		actAs, user, password string
		want                  error
	}{
		{"", "ann", "one", nil},
		{"ann", "ann", "one", nil},
		{"", "public/default/ann", "one", nil},
		{"", shop + "/ann", "two", nil},
		{"CN=a,O=b=2C", "CN=a,O=b=2C", "pässwörd, =", nil},
		{"", "ann", "two", errWrongPassword},
		{"", shop + "/ann", "one", errWrongPassword},
		{"", "Ann", "one", errWrongPassword},
		{"", "no/such/ann", "one", errWrongPassword},
		{"", "roleonly", "one", errWrongPassword},
		{"", "nobody", string(a.decoyKey), errWrongPassword},
		{"roleonly", "ann", "one", errImpersonation},
	} {
		for _, client := range passwordClients(test.actAs, test.user, test.password) {
			id, err := converse(t, a, client, unaltered)
			if !errors.Is(err, test.want) || (id == nil) != (err != nil) || id != nil && id.Principal != auth.ParseLogin(test.user) {
				t.Errorf("%+v by %s: %v, %v", test, client.Name(), id, err)
			}
		}
	}
}

func TestPlainUsesWhicheverCredentialThereIs(t *testing.T) {
	c := newCluster(t)
	credential, err := derive(metapb.Credential_SCRAM_SHA_512, MaxIterations, []byte("salt"), "one")
	must(t, err)
	c.putUser("ann", metapb.User_MEMBER, credential)
	for _, client := range passwordClients("", "ann", "one") {
		if _, err := converse(t, New(c.View, nil), client, unaltered); (err != nil) != (client.Name() == ScramSHA256) {
			t.Errorf("%s: %v", client.Name(), err)
		}
	}
}

func TestTheExampleOfRFC7677(t *testing.T) {
	const clientNonce, serverNonce, salt = "rOprNGfwEbeRWgbNEkqO", "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0", "W22ZaJ0SNY7soEsUEjb6gQ=="
	rawSalt, err := base64.StdEncoding.DecodeString(salt)
	must(t, err)
	credential, err := derive(metapb.Credential_SCRAM_SHA_256, 4096, rawSalt, "pencil")
	must(t, err)
	c := newCluster(t)
	c.putUser("user", metapb.User_MEMBER, credential)
	a := New(c.View, nil)
	a.nonce = func() string { return serverNonce }
	e := a.Begin(ScramSHA256)
	for _, step := range [][2]string{
		{"n,,n=user,r=" + clientNonce, "r=" + clientNonce + serverNonce + ",s=" + salt + ",i=4096"},
		{"c=biws,r=" + clientNonce + serverNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=", "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="},
	} {
		if reply, err := e.Step(t.Context(), []byte(step[0])); err != nil || string(reply) != step[1] {
			t.Fatalf("%q got %q, %v, want %q", step[0], reply, err, step[1])
		}
	}
	if e.Proved == nil {
		t.Error("the user is not logged in")
	}
}

func TestAlteredOrReplayedSCRAMProvesNothing(t *testing.T) {
	c := newCluster(t)
	c.setPassword("ann", "one")
	a, client := New(c.View, nil), franzscram.Auth{User: "ann", Pass: "one"}.AsSha256Mechanism()
	for _, change := range [][2]string{{"n,,", "y,,"}, {"c=biws", "c=eSws"}, {"c=biws,r=", "c=biws,r=x"}, {",p=", "x,p="}, {",p=", ",x=1,p="}, {",p=", ",p=AAAA"}, {",p=", ",q="}} {
		if id, _ := converse(t, a, client, func(m string) string { return strings.Replace(m, change[0], change[1], 1) }); id != nil {
			t.Errorf("%q in place of %q passed", change[1], change[0])
		}
	}
	var heard []string
	_, err := converse(t, a, client, func(m string) string {
		heard = append(heard, m)
		return m
	})
	must(t, err)
	e := a.Begin(ScramSHA256)
	for _, message := range heard {
		_, err = e.Step(t.Context(), []byte(message))
	}
	if err == nil || e.Proved != nil {
		t.Error("a replay passed")
	}
}

func TestMalformedMessagesEndTheExchange(t *testing.T) {
	c := newCluster(t)
	c.setPassword("ann", "one")
	a := New(c.View, nil)
	for mechanism, messages := range map[string][]string{
		Plain:       {"", "ann", "ann\x00one", "\x00ann\x00", "\x00\x00one", "\x00ann\x00one\x00", "\x00ann\x00" + strings.Repeat("x", maxMessageBytes)},
		ScramSHA512: {"", "n,,", "n,,n=ann", "n,,n=,r=x", "n,,n=ann,r=", "n,,r=x,n=ann", "n,,m=must,n=ann,r=x", "p=tls-unique,,n=ann,r=x", "n,ann,n=ann,r=x"},
		OAuthBearer: {"", "\x01", "n,,\x01\x01", "n,,\x01auth=Bearer \x01\x01", "n,,\x01auth=Basic abc\x01\x01", "auth=Bearer abc"},
		"GSSAPI":    {"\x00ann\x00one"},
	} {
		for _, message := range messages {
			e := a.Begin(mechanism)
			for _, message := range []string{message, "\x00ann\x00one", "n,,n=ann,r=x"} {
				if _, err := e.Step(t.Context(), []byte(message)); !errors.Is(err, errMalformed) || e.Proved != nil {
					t.Errorf("%s, %.40q: %v", mechanism, message, err)
				}
			}
		}
	}
}

func TestBearer(t *testing.T) {
	c, provider := newCluster(t), logintest.NewProvider(t)
	a, token := newTokenAuthenticator(t, c, provider, ""), provider.Token("ann", nil)
	for actAs, want := range map[string]error{"": nil, "ann": nil, "admin": errImpersonation} {
		id, err := converse(t, a, oauth.Auth{Zid: actAs, Token: token, Extensions: map[string]string{"sub": "admin"}}.AsMechanism(), unaltered)
		if !errors.Is(err, want) || err == nil && (id.Name != "ann" || id.Expires.IsZero()) {
			t.Errorf("acting as %q: %v, %v", actAs, id, err)
		}
	}
	// The first message of RFC 7628's section 4.1, whose token is no JWT.
	reply, err := a.Begin(OAuthBearer).Step(t.Context(),
		[]byte("n,a=user@example.com,\x01host=server.example.com\x01port=143\x01auth=Bearer vF9dft4qmTc2Nvb3RlckBhbHRhdmlzdGEuY29tCg==\x01\x01"))
	if err == nil || string(reply) != `{"status":"invalid_token"}` {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestAnUnknownUserLooksLikeAKnownOneOnEveryNode(t *testing.T) {
	c := newCluster(t)
	c.setPassword("ann", "one")
	c.putUser("admin", metapb.User_SUPERUSER)
	challenge := func(c cluster, mechanism, user string) string {
		reply, err := New(c.View, nil).Begin(mechanism).Step(t.Context(), []byte("n,,n="+user+",r=x"))
		must(t, err)
		_, saltAndIterations, _ := strings.Cut(string(reply), ",")
		return saltAndIterations
	}
	first := challenge(c, ScramSHA256, "bob")
	c.setPassword("cy", "two")
	if challenge(c, ScramSHA256, "bob") != first || len(challenge(c, ScramSHA256, "ann")) != len(first) {
		t.Errorf("the decoy %q changes, or has another form than a user's", first)
	}
	if slices.Contains([]string{challenge(c, ScramSHA512, "bob"), challenge(c, ScramSHA256, "bo"), challenge(newCluster(t), ScramSHA256, "bob")}, first) {
		t.Errorf("the decoy %q is shared", first)
	}
}

func TestALoginOutlastsItsPasswordButNotItsUser(t *testing.T) {
	c := newCluster(t)
	for _, client := range passwordClients("", "ann", "one") {
		c.setPassword("ann", "one")
		id, err := converse(t, New(c.View, nil), client, unaltered)
		must(t, err)
		if c.setPassword("ann", "two"); !id.Exists(c.View()) {
			t.Errorf("%s: a new password ended the login", client.Name())
		}
		if c.change(id.Namespace, &metapb.ChangeNamespace{DeleteUsers: []string{"ann"}}); id.Exists(c.View()) {
			t.Errorf("%s: the deleted user exists", client.Name())
		}
		if c.setPassword("ann", "one"); id.Exists(c.View()) {
			t.Errorf("%s: the login passed to a new user of the same name", client.Name())
		}
	}
}

func TestALoginThatWaitsToBeHashedEndsWithItsClient(t *testing.T) {
	a := New(newCluster(t).View, nil)
	for range cap(a.hashing) {
		a.hashing <- struct{}{}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := a.Password(ctx, auth.ParseLogin("ann"), "one"); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestARememberedPasswordServesOnlyTheCredentialThatItMatched(t *testing.T) {
	c := newCluster(t)
	a := New(c.View, nil)
	expect := func(login, password string, want error) {
		t.Helper()
		if _, err := a.Password(t.Context(), auth.ParseLogin(login), password); !errors.Is(err, want) {
			t.Errorf("%s with %q: got %v, want %v", login, password, err, want)
		}
	}
	c.setPassword("ann", "one")
	c.setPassword("bob", "two")
	for range 2 {
		expect("ann", "one", nil)
		expect("ann", "two", errWrongPassword)
		expect("bob", "one", errWrongPassword)
		expect("eve", "one", errWrongPassword)
	}
	// With these iterations, only what is remembered can match.
	altered := proto.CloneOf(c.View().User(raftmeta.DefaultNamespace, "ann").Credentials[0])
	if altered.Iterations++; !a.matches(altered, "one") {
		t.Error("the password was hashed again")
	}
	c.setPassword("ann", "three")
	expect("ann", "one", errWrongPassword)
}

func TestReadPassword(t *testing.T) {
	for text, want := range map[string]string{
		"pä ss": "pä ss", "pass\n": "pass", " \npass\n \n": "pass", "\uFEFFpass\r\n\r\n": "pass", "\xff\xfep\x00w\x00\r\x00\n\x00": "pw",
		"": "", "\n": "", "pass\nword": "", "pass \r\n": "", "\tpass": "", "pass\x1a": "", "p\xe4ss": "", "p\x00w\x00": "",
	} {
		got, err := ReadPassword(certstest.TempFile(t, text))
		if got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func FuzzExchange(f *testing.F) {
	c, provider := newCluster(f), logintest.NewProvider(f)
	credential, err := derive(metapb.Credential_SCRAM_SHA_256, 1, []byte("salt"), "a password that no input holds")
	must(f, err)
	c.putUser("ann", metapb.User_MEMBER, credential)
	a := newTokenAuthenticator(f, c, provider, certstest.TempFile(f, provider.KeySet()))
	a.nonce = func() string { return "y" }
	f.Add(uint8(0), "\x00ann\x00wrong", "")
	f.Add(uint8(1), "n,a=ann,n=ann,r=x,tokenauth=true", "c=bixhPWFubiw=,r=xy,p="+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	f.Add(uint8(2), "y,,n=acme/shop/=2C,r=x", "c=eSws,r=xxy,p="+base64.StdEncoding.EncodeToString(make([]byte, 64)))
	f.Add(uint8(3), "n,,\x01auth=Bearer "+provider.Token("ann", logintest.Claims{"exp": 1})+"\x01\x01", "\x01")
	f.Fuzz(func(t *testing.T, mechanism uint8, first, second string) {
		e := a.Begin(Mechanisms()[int(mechanism)%len(Mechanisms())])
		_, _ = e.Step(t.Context(), []byte(first))
		if _, err := e.Step(t.Context(), []byte(second)); err == nil || e.Proved != nil {
			t.Errorf("logged in as %v without a secret", e.Proved)
		}
	})
}
