module github.com/virga/virga/interop

go 1.26.7

replace github.com/virga/virga => ../

require (
	github.com/virga/virga v0.0.0-00010101000000-000000000000
	golang.org/x/mod v0.44.0
)

require go.uber.org/goleak v1.3.0 // indirect
