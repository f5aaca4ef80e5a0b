from specgen.cli.main import main

main()
