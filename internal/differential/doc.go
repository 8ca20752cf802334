// Package differential verifies that the memory engine and the Lua scripts agree. Its tests
// drive both through the same seeded operations on the same clock, and compare
// every reply.
package differential
