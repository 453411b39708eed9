from curatedecide.cli.app import main

main()
