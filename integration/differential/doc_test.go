// Package differential sends the same requests to Apache Kafka and to Quire,
// and compares the replies field by field. "make differential" runs it.
//
// Scripts are written in Kafka's terms: they see Kafka's replies, and each id
// in a request is swapped for the one that Quire gave in its place.
//
// Every field must be equal, with two kinds of exception. fields_test.go has those
// that any two Kafka clusters would need: ids, clocks, wording and the order of
// hash tables. The differences*_test.go files have those where Quire is not Kafka,
// and docs/compatibility.md is generated from them.
package differential

//go:generate go test -run ^TestManualIsCurrent$ -update .
