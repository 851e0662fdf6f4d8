// Package groups holds the black-box tests of consumer groups and committed offsets.
package groups
