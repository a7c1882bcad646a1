hello: hello.c

test: hello
	./hello
