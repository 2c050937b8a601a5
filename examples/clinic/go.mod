module github.com/virga/virga/examples/clinic

go 1.26.7

replace github.com/virga/virga => ../..

require github.com/virga/virga v0.0.0-00010101000000-000000000000
