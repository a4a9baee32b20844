from dlmarks.cli.main import main

main()
