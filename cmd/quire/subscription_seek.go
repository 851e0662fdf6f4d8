package main

import "github.com/quiremq/quire/internal/admin/adminpb"

type subscriptionSeek struct {
	Target    subscriptionArgs `embed:""`
	To        position         `required:"" placeholder:"POSITION" choices:"earliest,latest" help:"earliest, latest, an offset, or a time."`
	Partition []int32          `short:"p" placeholder:"N" help:"Only these partitions."`
	DryRun    bool             `help:"Show where it would move, and change nothing."`
	Sure      sureFlag         `embed:""`
	Flags     apiFlags         `embed:""`
}

func (subscriptionSeek) Help() string {
	return `Its consumers must have stopped. A share group forgets what it has acknowledged beyond its cursor. A time without a zone is local.

To undo it, seek to the offsets under FROM. It asks first if that may not work: if it skips records that retention keeps until they are consumed.

Examples:

  quire subscription seek billing --to earliest
  quire subscription seek billing --to 2027-01-31T09:00:00Z
  quire subscription seek billing --to 90m-ago --dry-run
  quire subscription seek billing --topic orders --partition 3 --to 1200`
}

func (c *subscriptionSeek) Run(t terminal) error {
	if !c.DryRun && !c.Sure.Yes {
		preview, err := c.seek(true)
		if err != nil {
			return err
		}
		if err := t.agreeTo(preview.Losses, renderMoves(preview), "Move "+printable(c.Target.Name)+"?"); err != nil {
			return err
		}
	}
	moved, err := c.seek(c.DryRun)
	if err != nil {
		return err
	}
	text := renderMoves(moved)
	if c.DryRun {
		text = withLosses(text, moved.Losses) + dryRunNote
	}
	return t.result(c.Flags, moved, text)
}

func (c *subscriptionSeek) seek(validateOnly bool) (*adminpb.SeekSubscriptionResponse, error) {
	return call(c.Flags, client.SeekSubscription, &adminpb.SeekSubscriptionRequest{
		Subscription: c.Target.message(), Position: c.To.message, Partitions: c.Partition, ValidateOnly: validateOnly,
	})
}

func renderMoves(moved *adminpb.SeekSubscriptionResponse) string {
	rows := [][]string{{"TOPIC", "PARTITION", "FROM", "TO"}}
	for _, m := range moved.Moves {
		rows = append(rows, []string{m.Topic, number(m.Partition), optionalNumber(m.From), number(m.To)})
	}
	return table(rows)
}
