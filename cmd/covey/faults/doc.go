// Package faults is a test suite: five real nodes in network namespaces are
// killed, paused, cut off and starved of disk from a seed, and the promises are
// checked from what clients were told and what the tasks themselves wrote.
package faults
