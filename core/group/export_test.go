package group

import "testing"

// LowerLimits makes a small job need split messages and a deep agreement tree.
func LowerLimits(t *testing.T, messageBytes, children int) {
	oldBytes, oldFanIn := maxMessageBytes, fanIn
	maxMessageBytes, fanIn = messageBytes, children
	t.Cleanup(func() { maxMessageBytes, fanIn = oldBytes, oldFanIn })
}
