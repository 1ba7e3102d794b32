module snowlease.dev/snowlease/clients/go

go 1.21
