package decide

// Dropping takes four steps, so that the slow ones need no lock: list the
// Ledgers; ask the view which are released; Condemn those; and, once the view's
// index is synced and their data is out of the index, Forget them.

// Ledgers lists all ledgers, in no order.
func (g *Gate) Ledgers() []uint64 {
	g.lookAgain = false
	ids := make([]uint64, 0, len(g.ledgers))
	for id := range g.ledgers {
		ids = append(ids, id)
	}
	return ids
}

// LookAgain reports whether the last view might now condemn more than it did.
func (g *Gate) LookAgain() bool { return g.lookAgain }

// Condemn returns those of the candidates that the view has the authority to
// drop. They take no more writes.
func (g *Gate) Condemn(view View, candidates []uint64) []uint64 {
	if !g.trusts(view) {
		return nil
	}
	var condemned []uint64
	for _, id := range candidates {
		l, known := g.ledgers[id]
		if !known || view.Index() < l.AuthorizedAt || !view.Released(id, g.bookie) {
			continue
		}
		if l.unsettled > 0 {
			g.lookAgain = true
			continue
		}
		l.dropping = true
		g.ledgers[id], g.floor = l, view.Index()
		condemned = append(condemned, id)
	}
	return condemned
}

// Forget ends the drop of condemned ledgers. From here on it is the metadata
// that refuses their late adds.
func (g *Gate) Forget(condemned []uint64) {
	for _, id := range condemned {
		delete(g.ledgers, id)
	}
}
