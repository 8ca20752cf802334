// Package robustness contains only tests. They use every feature on real servers while
// connections, processes and Cluster slots fail, and verify docs/guarantees.md and
// docs/internals/format.md.
//
// A feature adds its cases from init, in files of its own: registerSmokeSteps in
// smoke_<feature>_test.go, registerModel in model_<feature>_test.go, and a test that uses
// newDeployFixture in deploy_<feature>_test.go.
package robustness
