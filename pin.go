//go:build pin

package virga

// go-kit requires a genproto from before it was split, which holds the same
// packages as the modules that gRPC uses, so in a Go workspace those imports
// would be ambiguous. This file is never built. It keeps a later genproto in
// go.mod through "go mod tidy".
import _ "google.golang.org/genproto/protobuf/field_mask"
