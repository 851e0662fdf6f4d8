package config

import (
	"net/url"
	"strings"
)

const hidden = "hidden"

// urls are the only options that can hold a secret. The others name the files that do.
func (c *Config) urls() []*string { return []*string{&c.OffloadURL, &c.OAuthIssuer, &c.OAuthKeys} }

// WithoutSecrets returns a copy that may be shown.
func (c *Config) WithoutSecrets() Config {
	shown := *c
	for _, address := range shown.urls() {
		*address = withoutSecrets(*address)
	}
	return shown
}

// withoutSecrets hides a URL's login, fragment and the values in its query.
func withoutSecrets(address string) string {
	if !strings.ContainsAny(address, "@?#") {
		return address
	}
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" {
		return hidden
	}
	if u.User != nil {
		u.User = url.User(hidden)
	}
	query := url.Values{}
	for key, values := range u.Query() {
		if strings.Trim(values[0], "=") == "" {
			key = hidden // It may be a token that stands alone.
		}
		query.Set(key, hidden)
	}
	u.RawQuery, u.Fragment = query.Encode(), ""
	return u.String()
}

// HideSecretsIn hides the logins and queries of the options' URLs, which errors quote.
func (c *Config) HideSecretsIn(text string) string {
	var secrets []string
	for _, address := range c.urls() {
		u, err := url.Parse(*address)
		if err != nil {
			continue
		}
		if u.User != nil {
			// Go's HTTP client hides the password itself, and leaves the name, which may be a token.
			secrets = append(secrets, "//"+u.User.String()+"@", "//"+hidden+"@", "//"+u.User.Username()+":***@", "//"+hidden+"@")
		}
		if u.RawQuery != "" {
			secrets = append(secrets, "?"+u.RawQuery, "?"+hidden)
		}
	}
	return strings.NewReplacer(secrets...).Replace(text)
}
