package differential

import "testing"

func (su *suite) runRandom(t *testing.T) {}
