// Package serial numbers the transactions of one producer.
package serial

import "math"

// Number rises by one with each transaction of a transactional id, and wraps
// from MaxInt32 to 0. A marker carries it where Kafka has the coordinator's
// epoch, so that one that comes late or twice cannot end a later transaction.
type Number int32

// None precedes every number.
const None Number = -1

// Next returns the number of the following transaction.
func (n Number) Next() Number { return (n + 1) & math.MaxInt32 }

// After reports whether n is later than other, by less than half of all numbers.
func (n Number) After(other Number) bool {
	if n < 0 || other < 0 {
		return n >= 0
	}
	ahead := (n - other) & math.MaxInt32
	return ahead > 0 && ahead < 1<<30
}

// Latest returns the later of two numbers.
func Latest(a, b Number) Number {
	if b.After(a) {
		return b
	}
	return a
}
