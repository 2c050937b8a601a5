// Package installtest tests virga as a user gets it: installed in each way, away
// from the checkout, and following the README and the guides to the letter.
package installtest
