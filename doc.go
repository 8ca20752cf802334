// Package bollard holds the state that a service's replicas share.
//
// This package is the contract between three kinds of package. Features, such
// as limiter, are written against [Store]. Engines implement it: engine.Open
// picks one from a URL. Policies wrap any Store and are Stores themselves.
//
// Programs open one Store, pass it to the features, and test errors with
// [errors.Is] against the sentinels here. The request and reply types matter
// only to authors of engines and wrappers.
package bollard
