package auth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/virga/virga/auth"
)

func Example() {
	const secret = "an example secret of 32 bytes or more"
	verifier, err := auth.New(auth.Settings{JWT: auth.JWT{Secret: secret}})
	if err != nil {
		log.Fatal(err)
	}

	// The client gets a token from its issuer.
	claims := jwt.MapClaims{"sub": "ann", "scope": "read write", "exp": time.Now().Add(time.Hour).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
	if err != nil {
		log.Fatal(err)
	}
	header := http.Header{"Authorization": {"Bearer " + token}}

	id, err := verifier.Verify(context.Background(), header.Values("Authorization"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(id.Subject, id.Scopes)
	// Output: ann [read write]
}
