// Package conventions holds the tests of the repository itself, such as what each
// package may import.
package conventions
