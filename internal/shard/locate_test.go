package shard

import "testing"

func TestNamesStayOnTheirShards(t *testing.T) {
	for namespace, want := range map[string]int32{"public/default": 47, "acme/prod": 27} {
		if got := indexOf(namespace, "billing", 50); got != want {
			t.Errorf("%s/billing is on shard %d, but stored on %d", namespace, got, want)
		}
	}
}
