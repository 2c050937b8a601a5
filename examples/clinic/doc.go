// Package clinic is a veterinary clinic in two services behind a gateway. This
// folder holds the tests of the whole; docs/guides/rest-service.md explains the parts.
package clinic
