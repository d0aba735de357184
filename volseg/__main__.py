from volseg.cli.main import main

main(prog_name="volseg")
