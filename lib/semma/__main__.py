from semma.cli import main

main()
