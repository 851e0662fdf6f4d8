package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/profile"
)

// completionPatience is how long the shell may hang on a Tab.
const completionPatience = time.Second

// lookup is the connection of the verb that is being typed.
type lookup struct {
	In    namespaceFlag `embed:""`
	Flags apiFlags      `embed:""`
}

// lookups make one call each. A failure leaves nothing to offer, and is not shown in the middle of a line.
var lookups = map[string]func(c lookup, typing string) []offer{
	"topic": func(c lookup, typing string) []offer {
		request := &adminpb.ListTopicsRequest{Namespace: c.In.Namespace, Contains: typing}
		if typing != "" {
			request.After = typing[:len(typing)-1] // Or names that only contain it could fill the page.
		}
		list, _ := call(c.Flags, client.ListTopics, request)
		return offersOf(list.GetTopics(), (*adminpb.Topic).GetName)
	},
	"subscription": func(c lookup, _ string) []offer {
		list, _ := call(c.Flags, client.ListSubscriptions, &adminpb.ListSubscriptionsRequest{Namespace: c.In.Namespace})
		return offersOf(list.GetSubscriptions(), (*adminpb.Subscription).GetName)
	},
	"tenant": func(c lookup, _ string) []offer {
		list, _ := call(c.Flags, client.ListTenants, &adminpb.ListTenantsRequest{})
		return offersOf(list.GetTenants(), (*adminpb.Tenant).GetName)
	},
	"namespace": func(c lookup, _ string) []offer {
		list, _ := call(c.Flags, client.ListNamespaces, &adminpb.ListNamespacesRequest{})
		return offersOf(list.GetNamespaces(), (*adminpb.Namespace).GetName)
	},
	"user": func(c lookup, _ string) []offer {
		list, _ := call(c.Flags, client.ListUsers, &adminpb.InNamespace{Namespace: c.In.Namespace})
		return offersOf(list.GetUsers(), (*adminpb.User).GetName)
	},
	"node": func(c lookup, _ string) []offer {
		status, _ := call(c.Flags, client.Status, &adminpb.StatusRequest{})
		return offersOf(status.GetNodes(), func(n *adminpb.Node) string { return number(n.Id) })
	},
	"setting": func(c lookup, _ string) []offer {
		list, _ := call(c.Flags, client.ListSettings, &adminpb.SettingsRequest{})
		return offersOf(list.GetSettings(), (*adminpb.Setting).GetName)
	},
	"subject": func(c lookup, typing string) []offer {
		r, err := registryFlags{Flags: c.Flags, Namespace: c.In.Namespace}.open()
		if err != nil {
			return nil
		}
		subjects, _ := fetch[[]string](r, "/subjects", sr.SubjectPrefix(typing))
		return plainOffers(subjects)
	},
}

// offersOf takes items in the order of their names, which may repeat.
func offersOf[T any](items []T, name func(T) string) []offer {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return plainOffers(slices.Compact(names))
}

// lookUp returns the names that there are of a thing.
func (l *partialLine) lookUp(thing, typing string) []offer {
	if thing == "profile" {
		return profileOffers()
	}
	find, known := lookups[thing]
	if !known || l.flag("--profile") == nil {
		return nil
	}
	// Parsing the line's own flags keeps a login where the verb would send it. With no input, no password is asked for.
	args := []string{"--timeout=" + completionPatience.String()}
	for _, key := range append(profile.Keys(), "profile") {
		if value, given := l.values[key]; given && key != profile.Timeout {
			args = append(args, "--"+key+"="+expandHome(value))
		}
	}
	var c lookup
	if _, err := parse(newParser(&c), &terminal{out: io.Discard, notes: io.Discard}, args); err != nil {
		return nil
	}
	return find(c, typing)
}

func profileOffers() (offers []offer) {
	saved, err := profile.Load()
	if err != nil {
		return nil
	}
	for _, name := range saved.Names() {
		offers = append(offers, offer{name, saved.Profiles[name][profile.API]})
	}
	return offers
}

// expandHome does what the shell will do once the line is run.
func expandHome(value string) string {
	rest, inHome := strings.CutPrefix(value, "~/")
	if home, err := os.UserHomeDir(); inHome && err == nil {
		return filepath.Join(home, rest)
	}
	return value
}
