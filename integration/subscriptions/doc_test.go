// Package subscriptions_test tries the four subscription types, retention by consumption,
// backlog quotas and the subscription verbs, on real processes.
package subscriptions_test
